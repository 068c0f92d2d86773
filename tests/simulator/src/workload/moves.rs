//! Statements that move rows to other keys, filters and topics.

use super::{Workload, pick};
use crate::model::{Database, RowId, Tx, Value};

/// The most rows that one statement changes.
const MOST_ROWS: usize = 5;

impl Workload {
    /// The values of the column `REGION`, by which rows can be filtered and routed.
    pub const REGIONS: [&str; 3] = ["EU", "US", "AP"];

    pub(super) fn move_rows(&mut self, database: &mut Database, session: usize) {
        let tx = self.sessions[session].tx;
        let (table, mut rows) = self.choose_rows(database, session);
        rows.truncate(self.random.usize(2..=MOST_ROWS));
        if rows.len() < 2 {
            return;
        }
        let layout = database.layout(table);
        let column = layout.named(pick(&mut self.random, &["ID", "ID", "CODE"]));
        let mut values: Vec<Value> = rows.iter().map(|&row| database.row(row).get(column.id).clone()).collect();
        let set = |database: &mut Database, row, value: &Value| {
            database.update(tx, row, [(column.name.as_str(), value.clone())]);
        };
        match self.random.u8(..5) {
            0 => return self.change_regions(database, tx, &rows),
            // A swap in three statements, during which no two rows share a value.
            1 => {
                set(database, rows[0], &self.unused_id());
                set(database, rows[1], &values[0]);
                return set(database, rows[0], &values[1]);
            }
            // As `SET id = id + 1` does, each row takes the value of the next, and the last a new one.
            2 | 3 => {
                values.remove(0);
                values.push(self.unused_id());
            }
            // A swap or a longer cycle, in one statement.
            _ => values.rotate_left(1),
        }
        // Oracle checks a key at the end of a statement, so it may visit the rows in any order.
        let mut updates: Vec<_> = rows.into_iter().zip(values).collect();
        if self.random.bool() {
            self.random.shuffle(&mut updates);
        }
        updates.iter().for_each(|(row, value)| set(database, *row, value));
    }

    fn change_regions(&mut self, database: &mut Database, tx: Tx, rows: &[RowId]) {
        for &row in rows {
            database.update(tx, row, [("REGION", pick(&mut self.random, &Self::REGIONS).into())]);
        }
    }
}
