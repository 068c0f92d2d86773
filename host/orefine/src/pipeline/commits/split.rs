//! Measures a batch by the bytes that it will send, and cuts it in two so that each part can commit on its own.

use std::collections::HashSet;

use orefine_model::{Batch, Block, Bookmark, Boundaries, Boundary, Change, ColumnData, Sent, StateEntry};

/// About what a record holds beside its columns: the key, the envelope and the headers.
const CHANGE_OVERHEAD: u64 = 256;
/// A batch without changes counts too, so that no commit waits for countless ones.
const BATCH_OVERHEAD: u64 = 256;

/// About what Kafka adds to an entry of the plugins' state.
const ENTRY_OVERHEAD: u64 = 64;

/// For a batch that has not been split.
pub fn size(batch: &Batch) -> u64 {
    let columns = batch.blocks.iter().flat_map(|block| &block.columns).map(ColumnData::size_as_sent);
    let state = batch.state.iter().filter_map(|record| record.value.as_ref()).map(|value| value.len() as u64);
    let state = state.chain(batch.entries.iter().map(entry_size));
    BATCH_OVERHEAD + columns.chain(state).chain(batch.changes.iter().map(overhead)).sum::<u64>()
}

fn entry_size(entry: &StateEntry) -> u64 {
    ENTRY_OVERHEAD + (entry.key.len() + entry.value.as_ref().map_or(0, Vec::len)) as u64
}

fn overhead(change: &Change) -> u64 {
    let headers = change.routing.iter().flat_map(|routing| &routing.headers);
    CHANGE_OVERHEAD + headers.map(|(name, value)| (name.len() + value.len()) as u64).sum::<u64>()
}

fn images(change: &Change) -> impl Iterator<Item = usize> + use<> {
    [change.before, change.after].into_iter().flatten().map(|image| image as usize)
}

fn change_size(batch: &Batch, change: &Change) -> u64 {
    let columns = &batch.blocks[change.block as usize].columns;
    let cells = images(change).flat_map(|image| columns.iter().map(move |column| column.cell_size_as_sent(image)));
    overhead(change) + cells.sum::<u64>()
}

/// Takes from the front of the batch the whole transactions that fit in `room`, if there are any.
pub fn take_transactions(batch: &mut Batch, room: u64) -> Option<Batch> {
    let count = (1..=count_fitting(batch, room)).rfind(|&count| is_between_transactions(batch, count))?;
    Some(take_front(batch, count))
}

/// Takes from the front of the batch the changes that fit in `room`, or else as few as can be taken.
/// A snapshot's chunk stays whole, and so do the rows that a plugin made of one change.
pub fn take_changes(batch: &mut Batch, room: u64) -> Option<Batch> {
    let can_cut = |&count: &usize| is_between_transactions(batch, count) || is_between_changes(batch, count);
    let fitting = count_fitting(batch, room);
    let count = (1..=fitting).rfind(can_cut).or_else(|| (fitting + 1..batch.changes.len()).find(can_cut))?;
    Some(take_front(batch, count))
}

fn count_fitting(batch: &Batch, room: u64) -> usize {
    let (mut total, mut entries) = (BATCH_OVERHEAD, batch.entries.iter().peekable());
    let fits = |change: &&Change| {
        while let Some(entry) = entries.next_if(|entry| entry.cause <= Some((change.transaction, change.sequence))) {
            total += entry_size(entry);
        }
        total += change_size(batch, change);
        total <= room
    };
    batch.changes.iter().take_while(fits).count()
}

/// The changes on both sides of a cut after `count` of them, if the batch's source can mark such places.
fn neighbours(batch: &Batch, count: usize) -> Option<(&Change, &Change)> {
    let next = batch.changes.get(count).filter(|_| batch.boundaries.before.len() == batch.transactions.len())?;
    Some((&batch.changes[count - 1], next))
}

fn is_between_transactions(batch: &Batch, count: usize) -> bool {
    neighbours(batch, count).is_some_and(|(last, next)| last.transaction != next.transaction)
}

fn is_between_changes(batch: &Batch, count: usize) -> bool {
    neighbours(batch, count).is_some_and(|(last, next)| {
        batch.transactions[last.transaction as usize].id.is_some()
            && last.sequence != next.sequence
            && last.place != next.place
    })
}

/// The first `count` changes as a batch of their own, with the mark and the state that hold after them.
fn take_front(batch: &mut Batch, count: usize) -> Batch {
    let (last, is_inside) = (&batch.changes[count - 1], !is_between_transactions(batch, count));
    let taken = last.transaction as usize + 1;
    // A transaction that is cut is in both parts.
    let first_kept = taken - usize::from(is_inside);
    let mut cut = batch.boundaries.before[first_kept].clone();
    if is_inside {
        cut.bookmark = Bookmark { sent: Sent::Through(last.place), ..cut.bookmark };
        cut.state += std::mem::take(&mut cut.own_state);
    }
    // A plugin may have dropped changes of the last transaction, and still remember them.
    let last_cause = Some((last.transaction, if is_inside { last.sequence } else { u64::MAX }));
    let entry_count = batch.entries.partition_point(|entry| entry.cause <= last_cause);
    let mut front = Batch {
        entries: batch.entries.drain(..entry_count).collect(),
        changes: batch.changes.drain(..count).collect(),
        transactions: batch.transactions[..taken].to_vec(),
        new_tables: std::mem::take(&mut batch.new_tables),
        mark: cut.bookmark.to_mark(),
        boundaries: Boundaries {
            before: batch.boundaries.before[..taken].to_vec(),
            state: cut.state,
            events: cut.events,
        },
        more_follows: true,
        ..Batch::default()
    };
    front.blocks = copy_images(&batch.blocks, &mut front.changes);
    // What later stages stored about the batch, such as what plugins hide, must hold from its first record on.
    let of_later_stages = batch.state.split_off(batch.boundaries.state);
    front.state = batch.state.drain(..cut.state).chain(of_later_stages).collect();
    front.events = batch.events.drain(..cut.events).collect();
    // The dead letters of a split transaction go with its first part. After a crash they may be sent twice, but are
    // never lost.
    let ids: HashSet<_> = front.transactions.iter().map(|transaction| transaction.id).collect();
    (front.dead_letters, batch.dead_letters) =
        batch.dead_letters.drain(..).partition(|it| ids.contains(&it.transaction));

    batch.transactions.drain(..first_kept);
    batch.changes.iter_mut().for_each(|change| change.transaction -= first_kept as u32);
    batch.entries.iter_mut().flat_map(|entry| &mut entry.cause).for_each(|cause| cause.0 -= first_kept as u32);
    if is_inside {
        (front.transactions[taken - 1].ends_here, batch.transactions[0].begins_here) = (false, false);
    }
    keep_boundaries_from(&mut batch.boundaries, first_kept, cut);
    front
}

/// Copies the images of the changes into new blocks, and points the changes at the copies.
fn copy_images(blocks: &[Block], changes: &mut [Change]) -> Vec<Block> {
    let mut copies: Vec<_> = blocks.iter().map(|block| Block::new(block.table.clone())).collect();
    for change in changes {
        let (from, to) = (&blocks[change.block as usize], &mut copies[change.block as usize]);
        for image in [&mut change.before, &mut change.after].into_iter().flatten() {
            to.columns.iter_mut().zip(&from.columns).for_each(|(to, from)| to.push(from.cell(*image as usize)));
            *image = to.images().saturating_sub(1) as u32;
        }
    }
    copies
}

fn keep_boundaries_from(boundaries: &mut Boundaries, first: usize, cut: Boundary) {
    let (state, events) = (cut.state, cut.events);
    boundaries.before.splice(..=first, [cut]);
    for boundary in &mut boundaries.before {
        (boundary.state, boundary.events) = (boundary.state - state, boundary.events - events);
    }
    (boundaries.state, boundaries.events) = (boundaries.state - state, boundaries.events - events);
}
