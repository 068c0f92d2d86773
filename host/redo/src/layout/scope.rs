//! Which tables are captured, and from when.

use foldhash::HashSet;
use orefine_model::settings::TableFilter;
use orefine_model::{RedoRow, Scn, TableName, operation};

use super::Catalog;

/// How many of the tables that are passed over the log names.
const MOST_NAMED: usize = 20;

#[derive(Default)]
pub struct Scope {
    pub filter: TableFilter,
    /// Whether a script lists the captured tables. If not, the patterns select new ones too.
    pub is_scripted: bool,
    pub start_scn: Scn,
    /// The tables outside a script that the log has named.
    passed_over: HashSet<String>,
}

impl Scope {
    /// Logs the table of a row that no layout claims, since a name that the script has slightly wrong looks just the same.
    pub fn pass_over(&mut self, row: &RedoRow<'_>) {
        let is_change = matches!(row.operation, operation::INSERT | operation::UPDATE | operation::DELETE);
        if self.is_scripted && is_change && self.passed_over.len() < MOST_NAMED && !self.passed_over.contains(row.table)
        {
            self.passed_over.insert(row.table.to_owned());
            tracing::info!(
                "passing over the rows of {:?}.{:?}, which the capture does not define",
                row.owner,
                row.table
            );
        }
    }
}

impl Catalog {
    /// A script fixes the captured names: its own, and those that the capture's catalog lists.
    pub(super) fn is_wanted(&self, name: &TableName) -> bool {
        let had_name = |index: usize| self.histories[index].versions.iter().any(|version| version.shape.name == *name);
        let is_listed = || self.objects.is_awaited(name) || self.histories.candidates(&name.table).any(had_name);
        self.scope.filter.matches(name) && (!self.scope.is_scripted || is_listed())
    }
}
