//! Undo rows that LogMiner reports as UNSUPPORTED, as it does for an update of a chained row.
//!
//! Such an undo row has nothing but a ROWID. It also has the commit's SCN, so it may be returned after later changes of
//! the same row. The before image of such a later change reveals which update was undone.

use foldhash::{HashMap, HashSet};
use orefine_model::{Result, RowId, TableId};

use super::{ChangeStack, Undo};
use crate::change::{Cells, CellsRef, ChangeKind, ChangeRecord, Item, flags};
use crate::sql::dml::ImageSide;

/// The changes of one row that has UNSUPPORTED undo rows.
#[derive(Default)]
struct RowHistory {
    /// Oldest first. An update has the values that it set, and any other change has `None`.
    standing: Vec<(u64, Option<Cells>)>,
    /// The updates that a later change has shown to be undone, and whose undo rows have not come yet.
    overtaken: Vec<u64>,
}

impl RowHistory {
    fn add(&mut self, change: &ChangeRecord<'_>) {
        let header = &change.header;
        let is_plain_update = header.kind == ChangeKind::Update && !header.has(flags::FAULT) && header.calls == 0;
        if !header.has(flags::FAULT) {
            let is_overtaken = |(_, set): &mut (u64, Option<Cells>)| {
                set.as_ref().is_some_and(|set| contradicts(set.as_ref(), change.cells()))
            };
            while let Some((serial, _)) = self.standing.pop_if(is_overtaken) {
                self.overtaken.push(serial);
            }
        }
        let set = || change.cells().on(ImageSide::After).filter(|entry| !matches!(entry.item, Item::Lob(_))).collect();
        self.standing.push((header.serial, is_plain_update.then(set)));
    }

    /// The update that the next undo row is for.
    fn undo(&mut self) -> Option<u64> {
        self.overtaken.pop().or_else(|| self.standing.pop_if(|(_, set)| set.is_some()).map(|(serial, _)| serial))
    }
}

/// Whether a change found other values in its row than those that were `set`.
fn contradicts(set: CellsRef<'_>, mut change: CellsRef<'_>) -> bool {
    change.any(|found| {
        let differs = |set: Item<'_>| set != found.item && ![set, found.item].contains(&Item::NotInRedo);
        found.side == ImageSide::Before && set.get(ImageSide::After, found.column).is_some_and(differs)
    })
}

/// Adds the updates that the UNSUPPORTED ones among `strays` undo to `cancelled`. Returns the strays
/// that are still not explained.
pub fn cancel(log: &ChangeStack, strays: Vec<Undo>, cancelled: &mut HashSet<u64>) -> Result<Vec<Undo>> {
    let row_of = |stray: &Undo| Some((stray.table, stray.row_id?)).filter(|_| stray.kind == ChangeKind::Unsupported);
    let mut rows: HashMap<(TableId, RowId), RowHistory> =
        strays.iter().filter_map(row_of).map(|row| (row, RowHistory::default())).collect();
    if rows.is_empty() {
        return Ok(strays);
    }
    let (mut strays, mut unmatched, mut undone) = (strays.into_iter().peekable(), Vec::new(), Vec::new());
    let mut take_strays_through = |serial: u64, rows: &mut HashMap<_, RowHistory>| {
        while let Some(stray) = strays.next_if(|stray| stray.serial <= serial) {
            match row_of(&stray).and_then(|row| rows.get_mut(&row)?.undo()) {
                Some(update) => undone.push(update),
                None => unmatched.push(stray),
            }
        }
    };
    log.forwards(|change| {
        let header = &change.header;
        take_strays_through(header.serial, &mut rows);
        if let Some(row) = header.real_row_id().and_then(|id| rows.get_mut(&(header.version.table, id)))
            && !cancelled.contains(&header.serial)
        {
            row.add(change);
        }
        Ok(())
    })?;
    take_strays_through(u64::MAX, &mut rows);
    cancelled.extend(undone);

    // An update that was overtaken and has no undo row is no better explained than a stray.
    let unexplained = rows.into_iter().filter(|(_, row)| !row.overtaken.is_empty()).map(|((table, id), _)| Undo {
        kind: ChangeKind::Update,
        table,
        row_id: Some(id),
        restores_scalars: false,
        serial: log.next_serial(),
    });
    unmatched.extend(unexplained);
    Ok(unmatched)
}
