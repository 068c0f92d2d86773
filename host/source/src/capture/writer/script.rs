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

#[cfg(test)]
mod tests {
    use orefine_model::{Scn, TableName};

    use super::*;

    #[test]
    fn the_statement_keeps_stored_order_and_survives_a_comment_in_a_default() {
        let column = |name: &str, default: Option<&str>, stored_as, is_system| CatalogColumn {
            name: name.into(),
            type_text: "NUMBER".into(),
            nullable: name != "ID",
            default_text: default.map(str::to_owned),
            stored_as,
            is_system,
        };
        let definition = TableDefinition {
            name: TableName { container: Some("PDB".into()), ..TableName::new("LIB", "Book") },
            container: 3,
            as_of: Scn(50),
            last_ddl_time: 20_000,
            columns: vec![
                column("ID", None, Some(1), false),
                column("STOCK", Some("1 -- at first\n"), Some(3), false),
                column("TWICE", Some("STOCK*2"), None, false),
                column("SYS_NC00002$", None, Some(2), true),
            ],
            primary_key: Some(("PK".into(), vec!["ID".into()])),
            unique_keys: Vec::new(),
            is_index_organized: false,
        };
        let expected = r#"CREATE TABLE "PDB"."LIB"."Book" (
  "ID" NUMBER NOT NULL /* orefine: COL 1 */,
  "STOCK" NUMBER DEFAULT (1 -- at first
) /* orefine: COL 3 */,
  "TWICE" NUMBER AS (STOCK*2) VIRTUAL,
  "SYS_NC00002$" NUMBER /* orefine: SYSTEM COL 2 */,
  CONSTRAINT "PK" PRIMARY KEY ("ID")
) /* orefine: AS OF SCN 50, LAST DDL 1970-01-01T00:00:20Z */;
"#;
        assert_eq!(create_table(&definition), expected);
    }
}
