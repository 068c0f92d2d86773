//! The UPDATE and DELETE statements of an account that may write only where it has a grant, as a pipeline's.
//!
//! Their conditions and values are evaluated as queries, which see only what has committed.

use orefine_oci::wire::Bind;

use super::sql::Token::{self, Quoted, Symbol, Word};
use super::sql::{Evaluator, are};
use super::views::Viewer;
use super::{Outcome, fail};
use crate::model::{Database, RowId, TableId, Tx, Value};

#[derive(Default)]
pub(super) struct GrantedWriter {
    tx: Option<Tx>,
}

impl GrantedWriter {
    pub fn execute(
        &mut self,
        viewer: &mut Viewer,
        evaluator: &mut Evaluator,
        tokens: &[Token],
        binds: &[Bind],
    ) -> Outcome<()> {
        if self.tx.is_some_and(|tx| !viewer.state.database.is_open(tx)) {
            return fail(3113, "end-of-file on communication channel");
        }
        let (privilege, target, set, condition) = match tokens {
            [word] if word.is("ROLLBACK") => {
                self.roll_back(&mut viewer.state.database);
                return Ok(());
            }
            [word, manner @ ..] if word.is("COMMIT") => {
                let database = &mut viewer.state.database;
                match self.tx.take() {
                    Some(tx) if are(manner, "WRITE IMMEDIATE WAIT") => database.commit(tx),
                    Some(tx) => database.without_waiting_for_commits(|database| database.commit(tx)),
                    None => 0,
                };
                return Ok(());
            }
            [word, _, _, _, set, Quoted(column), Symbol("="), value @ ..] if word.is("UPDATE") && set.is("SET") => {
                ("UPDATE", &tokens[1..4], Some((column, value)), &[][..])
            }
            [word, from, _, _, _, condition @ ..] if word.is("DELETE") && from.is("FROM") => {
                ("DELETE", &tokens[2..5], None, condition)
            }
            _ => return fail(1031, "insufficient privileges: this account may not write"),
        };
        let table = granted_table(viewer, target, privilege)?;
        let value = set.map_or(vec![Word("NULL".into())], |(_, value)| value.to_vec());
        let select = [Word("SELECT".into()), Word("ROWID".into()), Symbol(",")];
        let (_, found) = evaluator.query(
            viewer,
            &[&select, &value[..], &[Word("FROM".into())], target, condition].concat(),
            binds,
        )?;

        let database = &mut viewer.state.database;
        let held = database.table(table);
        let slots: std::collections::HashMap<_, _> =
            (0..held.slots.len()).map(|slot| (held.rowid(slot), slot)).collect();
        let text = |cell: &Option<Vec<u8>>| String::from_utf8_lossy(cell.as_deref().unwrap_or_default()).into_owned();
        let rows: Vec<_> =
            found.iter().map(|row| (RowId { table, slot: slots[&text(&row[0])] }, text(&row[1]))).collect();
        if rows.iter().any(|(row, _)| held.slots[row.slot].lock.is_some_and(|holder| Some(holder) != self.tx)) {
            // No session waits here, so one that would is told that it has waited too long.
            return fail(4021, "timeout occurred while waiting to lock object");
        }
        for (row, value) in rows {
            let tx = *self.tx.get_or_insert_with(|| database.begin_on(database.open_threads()[0], "MINER"));
            match set {
                Some((column, _)) => database.update(tx, row, [(column.as_str(), Value::Number(value))]),
                None => database.delete(tx, row),
            }
        }
        Ok(())
    }

    pub fn roll_back(&mut self, database: &mut Database) {
        if let Some(tx) = self.tx.take().filter(|&tx| database.is_open(tx)) {
            database.rollback(tx);
        }
    }
}

fn granted_table(viewer: &Viewer, target: &[Token], privilege: &str) -> Outcome<TableId> {
    let [Quoted(owner), Symbol("."), Quoted(name)] = target else { return fail(1031, "insufficient privileges") };
    let table = viewer.find_table(owner, name)?;
    match viewer.state.database.settings.write_grants.iter().any(|grant| grant.0 == table && grant.1 == privilege) {
        true => Ok(table),
        false => fail(1031, "insufficient privileges"),
    }
}
