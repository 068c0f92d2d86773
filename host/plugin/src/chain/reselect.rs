//! Reads values that redo lacks from the database, in the records where the "unavailable" marker would mislead.
//!
//! To a consumer the marker means "keep the value that you have". But when a record creates a row downstream, there is
//! no value to keep, and after a partial write of a LOB the consumer has the wrong one.
//!
//! Only the plugins know whether an update brings a row into a filter or a topic, and whether the column is published
//! at all. So they run first. If a record then needs a value, it is read from the database, and the plugins run again
//! on the original batch.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use orefine_model::settings::Pattern;
use orefine_model::{
    Batch, Block, Change, Column, DataType, Error, IncompleteRow, Op, Reselect, Scn, State, TableName, Unavailable,
};

use super::MessageKey;
use super::departures::Departures;
use super::generation::TablePlan;
use super::streamed::Unfinished;
use crate::codes;
use crate::step::Faults;

/// An `acknowledge` entry with this prefix lets a table's records keep markers that would mislead.
const ACKNOWLEDGEMENT: &str = "marker:";

pub(super) struct Completion<'a> {
    /// `None` for a capture.
    pub database: Option<&'a mut (dyn Reselect + 'static)>,
    /// Parallel to the batch's blocks.
    pub plans: &'a [Option<Arc<TablePlan>>],
    pub message_key: &'a MessageKey,
    pub acknowledged: &'a [String],
    /// No later record will bring the LOBs of these inserts.
    pub unfinished: Unfinished,
}

/// A change whose after image lacks a value, as it came from the source.
#[derive(Clone, Copy)]
struct Incomplete {
    /// Its index among the batch's changes.
    index: usize,
    op: Op,
    /// Whether the change gives the row a new key in the source. A reselect finds a row only by the key that it has at
    /// commit, so one for an earlier change may have missed it. This change then needs the value, even if the message
    /// key stays the same.
    changes_source_key: bool,
}

/// By transaction index and sequence number. These identify a change even after plugins have made several records of
/// it.
type IncompleteChanges = HashMap<(u32, u64), Incomplete>;

impl Completion<'_> {
    /// Runs the plugins by `transform`, and returns what its last call did.
    pub fn run<T>(
        mut self,
        batch: &mut Batch,
        faults: &mut Faults,
        mut transform: impl FnMut(&mut Batch, &mut Faults) -> T,
    ) -> T {
        let incomplete = self.incomplete_changes(batch);
        if incomplete.is_empty() {
            let outcome = transform(batch, faults);
            self.refuse_unmet_needs(batch, &incomplete, &[], faults);
            return outcome;
        }
        let fills_every_row = self.database.as_ref().is_some_and(|database| database.fills_every_row());
        let mut wanted: BTreeSet<_> = incomplete.values().filter(|_| fills_every_row).map(|it| it.index).collect();
        let (mut asked, mut unavailable) = (BTreeSet::new(), Vec::new());
        loop {
            self.fill(batch, &wanted, &mut unavailable, faults);
            asked.append(&mut wanted);
            let may_repeat = self.database.is_some() && asked.len() < incomplete.len();
            let has_steps = self.plans.iter().flatten().any(|plan| !plan.steps.is_empty());
            let original = (may_repeat && has_steps).then(|| (batch.clone(), faults.clone()));
            let outcome = transform(batch, faults);

            let misleading_markers = self.misleading_markers(batch, &incomplete, faults);
            wanted.extend(misleading_markers.iter().map(|(_, source)| source.index).filter(|it| !asked.contains(it)));
            let needed = faults.needs.iter().filter_map(|(it, _)| incomplete.get(&(it.transaction, it.sequence)));
            wanted.extend(needed.map(|source| source.index).filter(|it| !asked.contains(it)));
            if wanted.is_empty() || !may_repeat {
                self.refuse_unmet_needs(batch, &incomplete, &unavailable, faults);
                self.refuse(batch, &misleading_markers, &unavailable, faults);
                return outcome;
            }
            if let Some(original) = original {
                (*batch, *faults) = original;
            }
        }
    }

    fn incomplete_changes(&self, batch: &Batch) -> IncompleteChanges {
        let gaps: Vec<_> = batch.blocks.iter().map(|block| self.columns_with_gaps(block)).collect();
        if gaps.iter().all(Vec::is_empty) {
            return HashMap::new();
        }
        let incomplete = |index, change: &Change| {
            let changes_source_key = is_new_in(batch, change, &batch.blocks[change.block as usize].table.key);
            Incomplete { index, op: change.op, changes_source_key: change.op == Op::Update && changes_source_key }
        };
        let changes = batch.changes.iter().enumerate();
        changes
            .filter(|(_, change)| change.op != Op::Read && lacks_a_value(batch, change, &gaps))
            .map(|(index, change)| ((change.transaction, change.sequence), incomplete(index, change)))
            .collect()
    }

    /// The columns that lack a value in some image, and could have one.
    fn columns_with_gaps(&self, block: &Block) -> Vec<usize> {
        let can_be_read = |column: &Column| match &self.database {
            Some(database) => database.can_read(column),
            None => !matches!(column.data_type, DataType::Unsupported(_)),
        };
        let has_gap = |&index: &usize| block.columns[index].states().contains(&(State::NotInRedo as u8));
        (0..block.columns.len()).filter(|&index| can_be_read(&block.table.columns[index])).filter(has_gap).collect()
    }

    /// Reads the values that the `wanted` changes lack. If that fails, the changes that are still incomplete are not
    /// sent.
    fn fill(
        &mut self,
        batch: &mut Batch,
        wanted: &BTreeSet<usize>,
        unavailable: &mut Vec<(u32, Unavailable)>,
        faults: &mut Faults,
    ) {
        let Some(database) = self.database.as_mut().filter(|_| !wanted.is_empty()) else { return };
        let departures = Departures::of(batch);
        let mut by_block = BTreeMap::<u32, Vec<IncompleteRow>>::new();
        for change in wanted.iter().filter(|&&index| !departures.has_left(index)).map(|&index| &batch.changes[index]) {
            let transaction = &batch.transactions[change.transaction as usize];
            let (commit_scn, may_be_deleted) = (transaction.commit_scn, !transaction.ends_here);
            let row =
                |image| IncompleteRow { image: image as usize, row_id: change.row_id, commit_scn, may_be_deleted };
            by_block.entry(change.block).or_default().extend(change.after.map(row));
        }
        for (block, rows) in &by_block {
            match database.fill(&mut batch.blocks[*block as usize], rows) {
                Ok(lost) => unavailable.extend(lost.map(|lost| (*block, lost))),
                Err(error) => {
                    for change in wanted.iter().map(|&index| &batch.changes[index]).filter(|it| it.block >= *block) {
                        faults.add(&batch.blocks[change.block as usize].table, change.transaction, error.clone());
                    }
                    return;
                }
            }
        }
    }

    /// The plugins' output changes in which a marker would mislead, because the consumer has no right value to keep.
    /// Each comes with its source change.
    fn misleading_markers(
        &self,
        batch: &Batch,
        incomplete: &IncompleteChanges,
        faults: &Faults,
    ) -> Vec<(usize, Incomplete)> {
        let gaps: Vec<_> = batch.blocks.iter().map(|block| self.columns_with_gaps(block)).collect();
        let keys: Vec<_> = batch.blocks.iter().map(|block| (self.message_key)(&block.table)).collect();
        let needs_value = |change: &Change, source: &Incomplete| {
            change.has_unknown_write
                || source.changes_source_key
                || is_new_in(batch, change, &keys[change.block as usize])
        };
        let changes = batch.changes.iter().enumerate();
        changes
            .filter(|(_, it)| it.transaction < faults.limit(batch.blocks[it.block as usize].table.id))
            .filter(|(_, it)| lacks_a_value(batch, it, &gaps))
            .filter_map(|(index, change)| Some((index, *incomplete.get(&(change.transaction, change.sequence))?)))
            .filter(|(index, source)| needs_value(&batch.changes[*index], source))
            .collect()
    }

    /// Adds a fault for each change whose missing values a plugin still needs, unless the row had been deleted by its
    /// commit.
    fn refuse_unmet_needs(
        &self,
        batch: &Batch,
        incomplete: &IncompleteChanges,
        unavailable: &[(u32, Unavailable)],
        faults: &mut Faults,
    ) {
        for (change, table) in std::mem::take(&mut faults.needs) {
            let scn = batch.transactions[change.transaction as usize].commit_scn;
            let lost = unavailable.iter().find(|(block, lost)| *block == change.block && lost.commits.contains(&scn));
            let was_asked = self.database.is_some() && incomplete.contains_key(&(change.transaction, change.sequence));
            let error = match lost {
                _ if is_acknowledged(self.acknowledged, ACKNOWLEDGEMENT, &table.name, scn) => continue,
                Some((_, lost)) => values_aged_out(&table.name, lost),
                None if was_asked => continue,
                None => values_unobtainable(&table.name),
            };
            let place = change.place_text();
            faults.add(&table, change.transaction, error.in_table(&table.name).at(place));
        }
    }

    /// Adds a fault at the first misleading marker that remains and is not acknowledged.
    fn refuse(
        &self,
        batch: &Batch,
        misleading_markers: &[(usize, Incomplete)],
        unavailable: &[(u32, Unavailable)],
        faults: &mut Faults,
    ) {
        let refused = misleading_markers.iter().find_map(|&(index, source)| {
            let change = &batch.changes[index];
            let table = &batch.blocks[change.block as usize].table.name;
            let scn = batch.transactions[change.transaction as usize].commit_scn;
            let error = if self.unfinished.contains(&(change.transaction, change.sequence)) {
                never_whole(table, scn)
            } else if self.database.is_some() {
                let is_of_change = |it: &&(u32, Unavailable)| it.0 == change.block && it.1.commits.contains(&scn);
                values_aged_out(table, &unavailable.iter().find(is_of_change)?.1)
            } else {
                // A change of key may keep the marker. As in Debezium, a header gives the old key, under which the
                // consumer has the value.
                (source.op == Op::Update && change.op == Op::Insert).then(|| not_in_source(table))?
            };
            let error = error.in_table(table).at(change.place_text());
            (!is_acknowledged(self.acknowledged, ACKNOWLEDGEMENT, table, scn)).then_some((change, error))
        });
        if let Some((change, error)) = refused {
            faults.add(&batch.blocks[change.block as usize].table, change.transaction, error);
        }
    }
}

/// Whether an entry such as `marker:SHOP.DOCS` or `marker:SHOP.*:1234` covers the table. `kind` is the prefix. With an
/// SCN at its end, the entry holds only up to that SCN.
pub(super) fn is_acknowledged(acknowledged: &[String], kind: &str, table: &TableName, scn: Scn) -> bool {
    acknowledged.iter().filter_map(|entry| entry.strip_prefix(kind)).any(|entry| {
        let limited = entry.rsplit_once(':').and_then(|(name, through)| Some((name, through.parse().ok()?)));
        let (name, through) = limited.unwrap_or((entry, u64::MAX));
        scn.0 <= through
            && (name == table.to_string() || Pattern::new(name).is_ok_and(|glob| glob.matches_table(table)))
    })
}

/// Whether the change has no before image, or one that differs in these columns.
fn is_new_in(batch: &Batch, change: &Change, columns: &[usize]) -> bool {
    let (Some(before), Some(after)) = (change.before, change.after) else { return true };
    let block = &batch.blocks[change.block as usize];
    columns
        .iter()
        .any(|&column| block.columns[column].cell(before as usize) != block.columns[column].cell(after as usize))
}

fn lacks_a_value(batch: &Batch, change: &Change, gaps: &[Vec<usize>]) -> bool {
    let (block, gaps) = (&batch.blocks[change.block as usize], &gaps[change.block as usize]);
    let lacks = |image: u32| gaps.iter().any(|&column| block.columns[column].state(image as usize) == State::NotInRedo);
    change.after.is_some_and(lacks)
}

fn values_aged_out(table: &TableName, unavailable: &Unavailable) -> Error {
    let Unavailable { cause, now, .. } = unavailable;
    let cause = format!("a record needs a value that redo lacks, and the database no longer has it ({cause})");
    let entry = format!("{ACKNOWLEDGEMENT}{table}:{now}");
    Error::new(codes::VALUE_UNAVAILABLE, cause).with_remedy(format!(
        "to send the record with the marker in place of the value, add to the config:\n        \
         acknowledge = [{entry:?}]\n        then start again, and run `orefine verify --repair` to send the value"
    ))
}

fn never_whole(table: &TableName, scn: Scn) -> Error {
    let cause = "the plugins keep only a row's insert, and redo does not hold all of the LOB that was streamed into it";
    let entry = format!("{ACKNOWLEDGEMENT}{table}:{scn}");
    Error::new(codes::VALUE_UNAVAILABLE, cause).with_remedy(format!(
        "to send the insert with the marker in place of the LOB, add to the config:\n        acknowledge = [{entry:?}]"
    ))
}

fn values_unobtainable(table: &TableName) -> Error {
    let entry = format!("{ACKNOWLEDGEMENT}{table}");
    Error::new(codes::VALUE_UNAVAILABLE, "a plugin needs a value that redo lacks, and it cannot be read").with_remedy(
        format!("read from the database, with its LOBs; to have the plugin do without, add to the config:\n        acknowledge = [{entry:?}]"),
    )
}

fn not_in_source(table: &TableName) -> Error {
    let cause = "an update brings a row into a filter or a topic, and the source lacks some of the row's values";
    let entry = format!("{ACKNOWLEDGEMENT}{table}");
    Error::new(codes::VALUE_UNAVAILABLE, cause).with_remedy(format!(
        "read from the database, or drop those columns; to send the marker in place of their values, add to the \
         config:\n        acknowledge = [{entry:?}]"
    ))
}
