//! A step's rows as they are handed on: whole transactions, in the order of their COMMIT rows.

use foldhash::HashSet;
use orefine_model::{RedoRow, Result, operation};

use super::stage::StagedRows;

/// Which of a transaction's rows in the step's own query are handed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    /// It is still open.
    Nothing,
    /// It rolled back.
    End,
    /// Its changes are not to be sent, but its DDL still changes layouts.
    DdlAndEnd,
    All,
    /// Its other rows come from a second query.
    Remined,
}

#[derive(Default)]
pub struct StepRows {
    /// Each row's tag is an index into `shares`.
    pub main: StagedRows,
    pub shares: Vec<Share>,
    /// The transactions that were mined again, each up to its COMMIT.
    pub remined: StagedRows,
    /// The rows of open transactions up to an idle point, for the journal.
    pub prefixes: StagedRows,
}

impl StepRows {
    /// How many rows were read from LogMiner and set aside.
    pub fn count(&self) -> u64 {
        self.main.rows + self.remined.rows + self.prefixes.rows
    }

    /// Shows `visit` each row until it returns `false`. Returns whether it saw them all.
    pub fn replay(self, mut visit: impl FnMut(&RedoRow<'_>) -> Result<bool>) -> Result<bool> {
        let (mut main, mut remined, mut prefixes) = (self.main.replay(), self.remined.replay(), self.prefixes.replay());
        let mut complete = HashSet::default();
        while let Some((tag, row)) = main.next_row()? {
            let is_end = matches!(row.operation, operation::COMMIT | operation::ROLLBACK);
            let share = self.shares[tag as usize];
            // These rows come as late as they can, so that every DDL which precedes them has been handed on.
            while share == Share::Remined && is_end && !complete.remove(&row.transaction) {
                let Some((_, earlier)) = remined.next_row()? else { break };
                if earlier.operation == operation::COMMIT {
                    complete.insert(earlier.transaction);
                } else if !visit(&earlier)? {
                    return Ok(false);
                }
            }
            let is_handed_on = match share {
                Share::Nothing => false,
                Share::End | Share::Remined => is_end,
                Share::DdlAndEnd => is_end || row.operation == operation::DDL,
                Share::All => true,
            };
            if is_handed_on && !visit(&row)? {
                return Ok(false);
            }
        }
        while let Some((_, row)) = prefixes.next_row()? {
            if !visit(&row)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
