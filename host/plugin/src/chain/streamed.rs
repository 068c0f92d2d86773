//! Completes inserts whose LOBs the application streams in afterwards, for a chain that keeps inserts and drops
//! updates.
//!
//! To stream a LOB, an application inserts `EMPTY_CLOB()` and then writes through the locator. Redo shows an insert and
//! an update, so an outbox that drops updates would publish an empty LOB. In such a chain, the LOBs of an update that
//! writes nothing else are moved to the row's insert in the same transaction.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use orefine_model::{Batch, Block, Cell, Change, ColumnData, DataType, Error, Op, State, TableName};

use super::generation::TablePlan;
use super::reselect::is_acknowledged;
use crate::codes;
use crate::step::Faults;

/// An `acknowledge` entry with this prefix lets a table's inserts be sent without their streamed LOBs.
const ACKNOWLEDGEMENT: &str = "streamed:";

/// The transaction and sequence number of each insert whose LOB was written in a way that redo does not give whole.
pub(super) type Unfinished = HashSet<(u32, u64)>;

#[derive(Default)]
pub(super) struct StreamedLobs {
    /// Hashes of the rows that earlier batches of the current transaction inserted. `None` if an earlier run sent some.
    passed: Option<HashSet<u64>>,
    hasher: RandomState,
}

/// By block and column: for an insert's image, the image whose cell it takes, or `None` if the value is not known.
type Moves = BTreeMap<(u32, usize), HashMap<u32, Option<u32>>>;

impl StreamedLobs {
    /// `plans` is parallel to the batch's blocks.
    pub fn complete_inserts(
        &mut self,
        batch: &mut Batch,
        plans: &[Option<Arc<TablePlan>>],
        acknowledged: &[String],
        faults: &mut Faults,
    ) -> Unfinished {
        let applies = |plan: &Option<Arc<TablePlan>>| plan.as_ref().is_some_and(|plan| plan.keeps_inserts_not_updates);
        let lobs: Vec<_> = (batch.blocks.iter().zip(plans))
            .map(|(block, plan)| if applies(plan) { columns_where(block, true) } else { Vec::new() })
            .collect();
        let (mut inserts, mut moves, mut unfinished) = (HashMap::new(), Moves::new(), Unfinished::new());
        for change in batch.changes.iter().filter(|change| !lobs[change.block as usize].is_empty()) {
            let (block, lobs) = (&batch.blocks[change.block as usize], &lobs[change.block as usize]);
            let Some(image) = change.after else { continue };
            if change.op == Op::Insert {
                inserts.extend(names(block, change, image).map(|name| ((change.transaction, name), (change, image))));
                continue;
            }
            let is_written = |column: usize| block.columns[column].state(image as usize) != State::NotInRedo;
            let writes = change.has_unknown_write || lobs.iter().any(|&column| is_written(column));
            if !writes || !leaves_other_columns(block, change) {
                continue;
            }
            let found = names(block, change, image).find_map(|name| inserts.get(&(change.transaction, name)));
            if let Some(&(insert, inserted)) = found {
                // Redo does not say which of the columns an unknown write was for.
                for &column in lobs.iter().filter(|&&column| is_written(column) || change.has_unknown_write) {
                    moves
                        .entry((change.block, column))
                        .or_default()
                        .insert(inserted, is_written(column).then_some(image));
                }
                if change.has_unknown_write {
                    unfinished.insert((insert.transaction, insert.sequence));
                }
                continue;
            }
            let (table, transaction) = (&block.table, &batch.transactions[change.transaction as usize]);
            if !transaction.begins_here
                && self.may_have_passed(names(block, change, image))
                && !is_acknowledged(acknowledged, ACKNOWLEDGEMENT, &table.name, transaction.commit_scn)
            {
                let error = too_late(&table.name, change, transaction.commit_scn.0);
                faults.add(table, change.transaction, error);
            }
        }
        self.remember(batch, inserts.into_keys());
        for ((block, column), moves) in moves {
            move_cells(&mut batch.blocks[block as usize], column, &moves);
        }
        unfinished
    }

    fn may_have_passed(&self, mut names: impl Iterator<Item = String>) -> bool {
        self.passed.as_ref().is_none_or(|passed| names.any(|name| passed.contains(&self.hasher.hash_one(name))))
    }

    /// Remembers the rows inserted by a transaction that continues in the next batch. `inserted` has each row's
    /// transaction index and identifier.
    fn remember(&mut self, batch: &Batch, inserted: impl Iterator<Item = (u32, String)>) {
        let Some(last) = batch.transactions.last() else { return };
        if last.begins_here {
            self.passed = Some(HashSet::new());
        }
        if let Some(passed) = self.passed.as_mut().filter(|_| !last.ends_here) {
            let of_last = inserted.filter(|(transaction, _)| *transaction as usize + 1 == batch.transactions.len());
            passed.extend(of_last.map(|(_, name)| self.hasher.hash_one(name)));
        }
    }
}

fn columns_where(block: &Block, is_lob: bool) -> Vec<usize> {
    let columns = block.table.columns.iter().enumerate();
    columns.filter(|(_, it)| matches!(it.data_type, DataType::Lob(_)) == is_lob).map(|(index, _)| index).collect()
}

/// The cells as text, for use as a map key. Equal cells give equal text, even if they are NaN.
fn text_of(block: &Block, columns: &[usize], image: u32) -> String {
    format!("{:?}", columns.iter().map(|&column| block.columns[column].cell(image as usize)).collect::<Vec<_>>())
}

/// The identifiers of the change's row, the most reliable first: its ROWID, then its key. Both are needed, because an
/// insert with LOBs may lack a ROWID, and a LOB write may have nothing else.
fn names(block: &Block, change: &Change, image: u32) -> impl Iterator<Item = String> {
    let key = if block.table.key.is_empty() { columns_where(block, false) } else { block.table.key.clone() };
    let is_known = key.iter().all(|&column| block.columns[column].state(image as usize) != State::NotInRedo);
    let by_key = is_known.then(|| text_of(block, &key, image));
    let by_row_id = change.row_id.filter(|row_id| !row_id.is_placeholder()).map(|row_id| row_id.to_string());
    let table = block.table.id.0;
    by_row_id.into_iter().chain(by_key).map(move |name| format!("{table} {name}"))
}

fn leaves_other_columns(block: &Block, change: &Change) -> bool {
    let (others, images) = (columns_where(block, false), change.before.zip(change.after));
    images.is_some_and(|(before, after)| text_of(block, &others, before) == text_of(block, &others, after))
}

fn move_cells(block: &mut Block, column: usize, moves: &HashMap<u32, Option<u32>>) {
    let (old, mut new) = (&block.columns[column], ColumnData::new(&block.table.columns[column].data_type));
    for image in 0..old.len() as u32 {
        let source = moves.get(&image).copied().unwrap_or(Some(image));
        new.push(source.map_or(Cell::NotInRedo, |source| old.cell(source as usize)));
    }
    block.columns[column] = new;
}

fn too_late(table: &TableName, change: &Change, commit_scn: u64) -> Error {
    let cause = "a LOB is written long after the insert of its row, and the plugins keep only that insert";
    let entry = format!("{ACKNOWLEDGEMENT}{table}:{commit_scn}");
    let error = Error::new(codes::STREAMED_TOO_LATE, cause).with_remedy(format!(
        "raise `buffer.batch_changes` and `buffer.batch_size` until one batch holds the transaction; or, to leave such \
         inserts without their LOBs, add to the config:\n        acknowledge = [{entry:?}]"
    ));
    error.in_table(table).at(format_args!("SCN {} ({})", change.scn, change.place))
}
