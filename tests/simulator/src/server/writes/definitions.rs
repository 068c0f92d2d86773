//! DDL and grants, from their text.

use std::sync::Arc;

use super::{after, items, split_at, table, triggers, unknown};
use crate::model::{Alteration, Column, Database, Layout, Storage, TableId, Type};
use crate::server::sql::Token::{self, Number, Symbol, Word};
use crate::server::{Outcome, fail};

pub(super) fn execute(database: &mut Database, container: u32, tokens: &[Token], sql: &str) -> Outcome<()> {
    match tokens {
        _ if after(tokens, "ALTER DATABASE FORCE LOGGING").is_some() => database.settings.force_logging = true,
        _ if let Some([]) = after(tokens, "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA") => {
            database.settings.minimal_supplemental_logging = true;
        }
        _ if let Some([_, rest @ ..]) = after(tokens, "ALTER USER")
            && let Some([_, setting, ..]) = after(rest, "SET CONTAINER_DATA") =>
        {
            restore(database, "CONTAINER_DATA");
            if !setting.is("ALL") {
                database.settings.revoked.push("CONTAINER_DATA".into());
            }
        }
        _ if let Some(rest) = after(tokens, "GRANT") => grant(database, split_at(rest, "TO")?.0),
        _ if let Some(rest) = after(tokens, "CREATE TABLE") => create_table(database, container, rest)?,
        _ if let Some(rest) = after(tokens, "CREATE SEQUENCE") => triggers::create_sequence(database, container, rest)?,
        _ if let Some(rest) = after(tokens, "CREATE TRIGGER") => {
            triggers::create_trigger(database, container, rest, sql)?
        }
        _ if let Some(rest) = after(tokens, "ALTER TRIGGER") => {
            let (index, [state]) = triggers::trigger(database, rest)? else { return unknown() };
            database.enable_triggers(database.triggers[index].table, state.is("ENABLE"));
        }
        _ if let Some(rest) = after(tokens, "DROP TRIGGER") => {
            let (index, _) = triggers::trigger(database, rest)?;
            database.triggers.remove(index);
        }
        _ if let Some(rest) = after(tokens, "DROP SEQUENCE") => {
            let object = triggers::sequence(database, container, rest)?;
            database.sequences.retain(|sequence| sequence.object != object);
        }
        _ if let Some(rest) = after(tokens, "DROP TABLE") => {
            database.alter(table(database, rest)?.0, Alteration::DropTable)
        }
        _ if let Some(rest) = after(tokens, "TRUNCATE TABLE") => {
            database.alter(table(database, rest)?.0, Alteration::Truncate)
        }
        _ if let Some(rest) = after(tokens, "ALTER TABLE") => {
            let (table, clause) = table(database, rest)?;
            alter_table(database, table, clause)?;
        }
        _ => return unknown(),
    }
    Ok(())
}

fn restore(database: &mut Database, privilege: &str) {
    database.settings.revoked.retain(|revoked| revoked != privilege);
}

fn words(tokens: &[Token]) -> String {
    let words = tokens.iter().filter_map(|token| if let Word(word) = token { Some(word.as_str()) } else { None });
    words.collect::<Vec<_>>().join(" ")
}

/// The model has one set of privileges for all users, and a privilege on one table holds for every table.
/// Only those to write hold for their own table alone.
fn grant(database: &mut Database, what: &[Token]) {
    let (privileges, object) = split_at(what, "ON").unwrap_or((what, &[]));
    for privilege in items(privileges).map(words) {
        match object {
            [] => restore(database, &privilege),
            [owner, _, Word(name)] if owner.is("SYS") => restore(database, name),
            _ if let ("UPDATE" | "DELETE", Ok((table, _))) = (privilege.as_str(), table(database, object)) => {
                database.settings.write_grants.push((table, privilege));
            }
            _ => restore(database, &format!("{privilege} ANY TABLE")),
        }
    }
}

fn create_table(database: &mut Database, container: u32, tokens: &[Token]) -> Outcome<()> {
    let [Word(owner), Symbol("."), Word(name), Symbol("("), columns @ .., Symbol(")")] = tokens else {
        return unknown();
    };
    let pdb = (container != 0).then(|| database.container_name(container).to_owned());
    let is_it = |it: &Layout| (&it.pdb, &it.owner, &it.name) == (&pdb, owner, name);
    if database.tables.iter().any(|table| !table.dropped && is_it(&table.layout)) {
        return fail(955, "name is already used by an existing object");
    }
    let mut layout = Layout { pdb, logs_key_only: true, ..Layout::new(owner, name) };
    for definition in items(columns) {
        layout = match definition {
            [rest @ .., primary, key] if primary.is("PRIMARY") && key.is("KEY") => {
                let Column { name, kind, .. } = column(rest)?;
                layout.key(&name, kind)
            }
            _ => layout.with(column(definition)?),
        };
    }
    database.create_table(layout);
    Ok(())
}

fn alter_table(database: &mut Database, table: TableId, clause: &[Token]) -> Outcome<()> {
    if database.is_locked(table) {
        return fail(54, "resource busy and acquire with NOWAIT specified or timeout expired");
    }
    let alteration = match clause {
        _ if words(clause) == "ADD SUPPLEMENTAL LOG DATA ALL COLUMNS" => {
            Arc::make_mut(&mut database.tables[table.0].layout).logs_key_only = false;
            Alteration::Harmless("alter table {} add supplemental log data (all) columns")
        }
        _ if let Some([Symbol("("), added @ .., Symbol(")")]) = after(clause, "ADD") => {
            Alteration::AddColumns(vec![column(added)?])
        }
        _ if let Some([Word(name)]) = after(clause, "RENAME TO") => Alteration::RenameTable(name.clone()),
        _ if let Some([Word(name)]) = after(clause, "DROP COLUMN") => Alteration::DropColumns(vec![name.clone()]),
        _ if let Some([Word(name)]) = after(clause, "SET UNUSED COLUMN") => Alteration::SetUnused(vec![name.clone()]),
        _ => return unknown(),
    };
    database.alter(table, alteration);
    Ok(())
}

fn column(definition: &[Token]) -> Outcome<Column> {
    let [Word(name), rest @ ..] = definition else { return unknown() };
    let size = |token: &Token| if let Number(digits) = token { digits.parse::<u16>().ok() } else { None };
    let sizes: Vec<u16> = rest.iter().filter_map(size).collect();
    let kind = match (words(rest).as_str(), &sizes[..]) {
        ("NUMBER AS ID", _) => return Ok(Column { storage: Storage::Virtual, ..Column::new(name, Type::AnyNumber) }),
        ("NUMBER INVISIBLE", []) => {
            return Ok(Column { storage: Storage::Invisible, ..Column::new(name, Type::AnyNumber) });
        }
        ("NUMBER", []) => Type::AnyNumber,
        ("NUMBER", &[precision]) => Type::Number(precision as u8, 0),
        ("NUMBER", &[precision, scale]) => Type::Number(precision as u8, scale as i8),
        ("BINARY_DOUBLE", []) => Type::BinaryDouble,
        ("VARCHAR2", &[length]) => Type::Varchar2(length),
        ("CHAR", &[length]) => Type::Char(length),
        ("NVARCHAR2", &[length]) => Type::NVarchar2(length),
        ("RAW", &[length]) => Type::Raw(length),
        ("DATE", []) => Type::Date,
        ("TIMESTAMP", &[digits]) => Type::Timestamp(digits as u8),
        ("TIMESTAMP WITH TIME ZONE", []) => Type::TimestampTz(6),
        ("TIMESTAMP WITH LOCAL TIME ZONE", []) => Type::TimestampLtz(6),
        ("INTERVAL YEAR TO MONTH", []) => Type::IntervalYm,
        ("INTERVAL DAY TO SECOND", []) => Type::IntervalDs,
        ("LONG", []) => Type::Long,
        ("CLOB", []) => Type::Clob,
        ("BLOB", []) => Type::Blob,
        _ => return unknown(),
    };
    Ok(Column::new(name, kind))
}
