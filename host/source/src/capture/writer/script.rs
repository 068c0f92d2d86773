//! A table of the dictionary as a CREATE TABLE statement. `orefine:` comments carry what SQL cannot.

use orefine_model::{CatalogColumn, Moment, TableDefinition};

pub fn create_table(definition: &TableDefinition) -> String {
    let name = &definition.name;
    let parts: Vec<String> = name.container.iter().chain([&name.owner, &name.table]).map(|part| quoted(part)).collect();
    let primary = definition.primary_key.iter().map(|key| constraint("PRIMARY KEY", key));
    let unique = definition.unique_keys.iter().map(|key| constraint("UNIQUE", key));
    let elements: Vec<String> = definition.columns.iter().map(column).chain(primary).chain(unique).collect();
    format!(
        "CREATE TABLE {} (\n  {}\n) /* orefine: AS OF SCN {}, LAST DDL {} */{};\n",
        parts.join("."),
        elements.join(",\n  "),
        definition.as_of,
        Moment::from_millis(definition.last_ddl_time).to_zoned_text().unwrap_or_default(),
        if definition.is_index_organized { " ORGANIZATION INDEX" } else { "" },
    )
}

fn column(column: &CatalogColumn) -> String {
    let mut text = format!("{} {}", quoted(&column.name), column.type_text);
    // An expression is kept as it was typed, which may end in a comment.
    let expression = column.default_text.as_deref().map(str::trim).filter(|expression| !expression.is_empty());
    let expression =
        expression.map(|expression| format!("({expression}{})", if expression.contains("--") { "\n" } else { "" }));
    let is_xml = column.type_text.trim_end_matches('"').ends_with("XMLTYPE");
    match expression {
        _ if column.stored_as.is_none() && !is_xml => {
            text += &format!(" AS {} VIRTUAL", expression.as_deref().unwrap_or("(NULL)"))
        }
        Some(expression) => text += &format!(" DEFAULT {expression}"),
        None => {}
    }
    if !column.nullable {
        text += " NOT NULL";
    }
    match (column.is_system, column.stored_as) {
        (true, Some(position)) => text + &format!(" /* orefine: SYSTEM COL {position} */"),
        (true, None) => text + " /* orefine: SYSTEM */",
        (false, Some(position)) => text + &format!(" /* orefine: COL {position} */"),
        (false, None) => text,
    }
}

fn constraint(kind: &str, (name, columns): &(String, Vec<String>)) -> String {
    let columns: Vec<String> = columns.iter().map(|column| quoted(column)).collect();
    format!("CONSTRAINT {} {kind} ({})", quoted(name), columns.join(", "))
}

/// A name cannot hold a double quote, but the dictionary names an object's attributes `"A"."B"`.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', ""))
}
