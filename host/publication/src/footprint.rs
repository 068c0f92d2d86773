//! Where a table's rows may lie, for the commands that compare it with its topics.

use std::collections::{BTreeSet, HashSet};

use orefine_model::{Result, StoredState, TableName};

use crate::publication::TABLES;
use crate::record::Record;
use crate::{Outline, Publication};

/// What a table has left in topics, together with the tables whose place it has taken.
#[derive(Debug, Default)]
pub struct Footprint {
    /// The topics that plugins have chosen. A former topic of the table's own is retired, and is not among them.
    pub routed_topics: BTreeSet<String>,
    /// Whether version 0.1, which kept no list, may have routed rows to further topics.
    pub has_unlisted_topics: bool,
    /// The names that the records were sent under.
    pub names: BTreeSet<TableName>,
}

impl Publication {
    /// `captured` has the present names of all tables. Records under one of those belong to the table that has it now.
    pub fn footprint(&self, outline: &Outline, captured: &HashSet<&TableName>) -> Footprint {
        let table = &outline.table;
        let mut footprint = Footprint { names: BTreeSet::from([table.name.clone()]), ..Footprint::default() };
        loop {
            let known = footprint.names.len();
            for record in self.records.values() {
                let is_ancestor = record.table == table.id || footprint.names.contains(&record.name);
                if is_ancestor || record.former_names.iter().any(|name| footprint.names.contains(name)) {
                    footprint.routed_topics.extend(self.topics.routed(record.table).cloned());
                    footprint.has_unlisted_topics |= record.has_unlisted_topics;
                }
                if is_ancestor {
                    let names = record.former_names.iter().chain([&record.name]);
                    footprint.names.extend(names.filter(|name| !captured.contains(name)).cloned());
                }
            }
            if footprint.names.len() == known {
                return footprint;
            }
        }
    }

    /// Whether the pipeline that stored `state` publishes the table as the outline says. After DDL it takes up the new
    /// outline only with the next row, and is given the benefit of the doubt until then.
    pub fn is_in_force(state: &StoredState, outline: &Outline) -> Result<bool> {
        let record = state.read::<Record>(&TABLES.key(outline.table.id.0), TABLES.format())?;
        Ok(record.is_some_and(|record| record.version != outline.table.version || record.is_continued_by(outline)))
    }
}
