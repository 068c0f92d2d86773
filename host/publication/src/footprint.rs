//! Where a table's rows may lie, for the commands that compare it with its topics.

use std::collections::{BTreeSet, HashSet};

use orefine_model::{Result, StoredState, TableName};

use crate::publication::TABLES;
use crate::record::PublicationRecord;
use crate::{Outline, Publication};

/// The topics and names under which a table's rows were sent, including those of any table whose name it has taken
/// over.
#[derive(Debug, Default)]
pub struct Footprint {
    /// The topics that plugins have routed rows to. The table's own former topics are retired, so they are not listed.
    pub routed_topics: BTreeSet<String>,
    /// Whether version 0.1, which kept no list, may have routed rows to further topics.
    pub has_unlisted_topics: bool,
    /// The names that the records were sent under.
    pub names: BTreeSet<TableName>,
}

impl Publication {
    /// `captured` holds the current names of all captured tables. Records sent under such a name count as belonging to
    /// the table that has the name now.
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

    /// Whether the pipeline that stored `state` publishes the table as `outline` says. After DDL, the stored record
    /// changes only with the table's next row, so a record of another table version is assumed to agree.
    pub fn is_in_force(state: &StoredState, outline: &Outline) -> Result<bool> {
        let record = state.read::<PublicationRecord>(&TABLES.key(outline.table.id.0), TABLES.format())?;
        Ok(record.is_some_and(|record| record.version != outline.table.version || record.is_continued_by(outline)))
    }
}
