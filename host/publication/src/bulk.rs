//! Stops the pipeline at a bulk change, such as a TRUNCATE, that would leave consumers' copies of a table wrong.

use orefine_model::settings::Pattern;
use orefine_model::{BulkChange, BulkKind, Error, Result};

use crate::selection::AffectedTopics;
use crate::{Publication, codes};

impl Publication {
    /// Fails unless each of one statement's bulk changes is harmless, ignored by the config, or acknowledged.
    ///
    /// Each change is paired with the topic that its table has after the statement.
    pub fn admit_bulk_changes(&mut self, changes: &[(BulkChange, Option<String>)], ignored: &[Pattern]) -> Result<()> {
        let mut refused = Vec::new();
        for (change, topic) in changes {
            if ignored.iter().any(|pattern| pattern.matches_table(&change.table.name)) {
                continue;
            }
            if self.consent.accepts(&text_of(change)) {
                tracing::info!("{change}, which is acknowledged. `orefine verify --repair` makes its topics right");
            } else if self.is_harmed_by(change, topic.as_deref())? {
                refused.push(change);
            }
        }
        if !refused.is_empty() {
            return Err(self.bulk_refusal(&refused));
        }
        // When a table takes over another's name, remember that name, so that a repair of the new table also finds the
        // rows that were sent under it.
        for (BulkChange { table, successor, .. }, _) in changes {
            if let Some(id) = *successor {
                self.edit(id, |record| record.note_former_name(table.name.clone()));
            }
        }
        Ok(())
    }

    fn is_harmed_by(&self, change: &BulkChange, topic: Option<&str>) -> Result<bool> {
        let Some(target) = &self.topics.target else { return Ok(false) };
        let (table, record) = (&change.table, self.records.get(&change.table.id));
        match change.kind {
            BulkKind::Truncated if target.sends_truncates() => Ok(false),
            BulkKind::Truncated | BulkKind::RowsRemoved => self.has_rows(table.id),
            // This can also add rows, so even a consumer whose copy is empty would be wrong.
            BulkKind::RowsExchanged | BulkKind::Unlogged => Ok(true),
            BulkKind::RowsMoved => {
                let identity = record.and_then(|record| record.identity.as_ref());
                Ok(identity.is_some_and(|identity| identity.address.is_keyed_by_row_id()) && self.has_rows(table.id)?)
            }
            BulkKind::NameTakenOver => {
                for holder in self.records.values().filter(|it| it.name == table.name) {
                    if self.topics.has_rows(holder, &AffectedTopics::All)? {
                        return Ok(true);
                    }
                }
                // The table that used to have this name may have been renamed, leaving its old rows in this topic.
                let was_held = self.records.values().any(|it| it.former_names.contains(&table.name));
                topic.filter(|_| was_held).map_or(Ok(false), |topic| self.topics.holds_rows(topic))
            }
        }
    }

    fn bulk_refusal(&self, changes: &[&BulkChange]) -> Error {
        let texts: Vec<_> = changes.iter().map(|change| text_of(change)).collect();
        let names: Vec<_> = changes.iter().map(|change| change.table.name.to_string()).collect();
        let mut remedy = format!(
            "to go on this time, put this at the top of the config:\n          {}\n        \
             and then run `orefine verify --repair`, which deletes the rows that went and sends those that came.\n        \
             If consumers keep history, go on every time with `ignore_bulk_changes = {}` in [source]",
            self.consent.line_with(&texts),
            serde_json::Value::from(names),
        );
        if changes.iter().all(|change| change.kind == BulkKind::Truncated) {
            remedy += ".\n        If they understand Debezium's truncate, the debezium format sends it with `truncates = true` in [sink.debezium]";
        }
        let causes: Vec<_> = changes.iter().map(|change| change.to_string()).collect();
        let cause =
            format!("{}. No change was logged for those rows, so consumers' copies would be wrong", causes.join("; "));
        let error = Error::new(codes::BULK_CHANGE, cause).with_remedy(remedy);
        // An error that names a table lets that one table be quarantined. If several are affected, the others would go
        // on with wrong copies, so it names none.
        if let [only] = changes { error.in_table(&only.table.name) } else { error }
    }
}

/// The text that acknowledges this change. It includes the SCN, so leaving it in the config does not accept later
/// changes.
fn text_of(change: &BulkChange) -> String {
    format!("bulk:{}:{}", change.table.name, change.scn)
}
