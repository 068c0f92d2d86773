//! Partial rollback. Each undo row cancels exactly one change.
//!
//! Undo rows come newest first, so nearly all match the top of the log and are applied at once. The
//! others, *strays*, are all matched in one pass at the commit. Either way the work is linear.

use foldhash::{HashMap, HashSet};
use orefine_model::{DataType, LobKind, RedoRow, Result, RowId, Table, TableId, operation};
use serde::{Deserialize, Serialize};

use super::log::Popped;
use super::{Incoming, Log, kind_of};
use crate::change::{Entry, Header, Item, Kind, flags};
use crate::sql::dml::Side;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    /// The kind of change that it cancels.
    pub kind: Kind,
    pub table: TableId,
    /// `None` unless it is a real one.
    pub row_id: Option<RowId>,
    /// Whether it restores an ordinary column, which no `DBMS_LOB` call can have changed.
    pub restores_scalars: bool,
    /// The changes that came before it have lower serials.
    pub serial: u64,
}

impl Undo {
    pub fn of(row_kind: Kind, table: TableId, row: &RedoRow<'_>) -> Self {
        let kind = match row_kind {
            Kind::Insert => Kind::Delete,
            Kind::Delete => Kind::Insert,
            other => other,
        };
        Self { kind, table, row_id: row.row_id.filter(|id| !id.is_placeholder()), restores_scalars: false, serial: 0 }
    }

    /// A placeholder ROWID on either side could be any row of the table.
    fn is_on_row_of(&self, change: &Header) -> bool {
        self.table == change.version.table
            && self.row_id.zip(change.real_row_id()).is_none_or(|(ours, its)| ours == its)
    }

    fn could_be_for_lob(&self) -> bool {
        self.kind == Kind::Update && !self.restores_scalars
    }
}

pub fn take(log: &mut Log, strays: &mut Vec<Undo>, incoming: &mut Incoming<'_>) -> Result<()> {
    let table = &incoming.layout.table.clone();
    let Some(kind) = kind_of(incoming.row) else {
        let is_write = !matches!(incoming.row.operation, operation::LOB_LOCATOR | operation::XML_END);
        let undo = Undo::of(Kind::Update, table.id, incoming.row);
        return if is_write { doubt_last(log, &undo, table) } else { Ok(()) };
    };
    let mut undo = Undo::of(kind, table.id, incoming.row);
    if kind == Kind::Unsupported {
        // Unless it undoes another of its kind, there is no telling what it undoes.
        if log.last()?.is_some_and(|last| last.header.kind == kind && undo.is_on_row_of(&last.header)) {
            return log.discard();
        }
        let fault = incoming.decode(kind).err().map(|error| error.in_table(&table.name));
        return fault.map_or(Ok(()), |error| log.push_fault(incoming.header(kind), &error));
    }
    // The values in an undo row are unreliable, but its columns show which statement it is for.
    let mut restored = Vec::new();
    if kind == Kind::Update && incoming.layout.has_lobs && incoming.decode(kind).is_ok() {
        restored.extend(incoming.cells.as_ref().on(Side::After).map(|entry| entry.column));
        undo.restores_scalars = restored.iter().any(|&column| !is_lob(table, column));
    }
    cancel(log, strays, undo, &restored, Some(table))
}

pub fn cancel(
    log: &mut Log,
    strays: &mut Vec<Undo>,
    undo: Undo,
    restored: &[usize],
    table: Option<&Table>,
) -> Result<()> {
    while let Some(last) = log.last()? {
        let header = last.header;
        let is_on_row = undo.is_on_row_of(&header);
        let table =
            table.filter(|table| is_on_row && undo.could_be_for_lob() && table.version == header.version.number);
        let is_restored = |entry: Entry<'_>| restored.is_empty() || restored.contains(&entry.column);
        if let Some(table) = table.filter(|_| header.calls > 0 && last.cells().on(Side::After).any(is_restored)) {
            return undo_call(log, &undo, table);
        }
        if header.has(flags::PARTLY_UNDONE) {
            // The rollback has gone past these calls, so it undid them all.
            log.discard()?;
            continue;
        }
        if let Some(table) = table.filter(|_| header.has(flags::FOLDED) && !restored.is_empty())
            && undo_folded(log, restored, table)?
        {
            return Ok(());
        }
        let is_its_kind = [undo.kind, Kind::Unsupported].contains(&header.kind);
        if is_on_row && is_its_kind && (header.calls == 0 || undo.could_be_for_lob()) {
            return log.discard();
        }
        break;
    }
    strays.push(Undo { serial: log.next_serial(), ..undo });
    Ok(())
}

/// Consecutive `DBMS_LOB` calls have no visible boundary, so what is left after one undo is unknown.
fn undo_call(log: &mut Log, undo: &Undo, table: &Table) -> Result<()> {
    let Some(mut group) = log.pop()? else { return Ok(()) };
    if group.header.has(flags::PARTLY_UNDONE) {
        // The calls may all be undone already, and this row be for the statement before them.
        doubt_last(log, undo, table)?;
    }
    group.header.calls -= 1;
    if group.header.calls > 0 {
        group.header.flags |= flags::PARTLY_UNDONE;
        forget_lobs(&mut group, table);
        log.push_back(group);
    }
    Ok(())
}

/// Marks the LOBs of the newest change as unknown, if it is an update of the undo's row.
fn doubt_last(log: &mut Log, undo: &Undo, table: &Table) -> Result<()> {
    let Some(mut last) = log.pop()? else { return Ok(()) };
    let header = last.header;
    if undo.is_on_row_of(&header)
        && header.kind == Kind::Update
        && !header.has(flags::FAULT)
        && table.version == header.version.number
    {
        forget_lobs(&mut last, table);
    }
    log.push_back(last);
    Ok(())
}

/// Two statements on one row can look like one. An undo row that restores only some of a change's
/// columns is for the later of them. Returns whether this one is.
fn undo_folded(log: &mut Log, restored: &[usize], table: &Table) -> Result<bool> {
    let Some(mut change) = log.pop()? else { return Ok(false) };
    let written = || change.cells.as_ref().on(Side::After).map(|entry| entry.column);
    let is_xml = |column: usize| table.columns[column].data_type == DataType::Lob(LobKind::Xml);
    let is_partial = written().any(|column| restored.contains(&column))
        && (change.header.kind == Kind::Insert
            || written().any(|column| !restored.contains(&column) && !is_xml(column)));
    if is_partial && change.header.kind == Kind::Insert {
        // The first entry of each column is the INSERT's own.
        let mut seen = HashSet::default();
        change.cells = change
            .cells
            .as_ref()
            .filter(|entry| !restored.contains(&entry.column) || seen.insert(entry.column))
            .collect();
    } else if is_partial {
        let is_undone = |entry: &Entry<'_>| entry.side == Side::After && restored.contains(&entry.column);
        change.cells = change.cells.as_ref().filter(|entry| !is_undone(entry)).collect();
        forget_lobs(&mut change, table);
    }
    log.push_back(change);
    Ok(is_partial)
}

fn forget_lobs(change: &mut Popped, table: &Table) {
    let entries = change.cells.as_ref();
    let forgotten = |entry: &Entry<'_>| entry.side == Side::After && is_lob(table, entry.column);
    change.cells =
        entries.map(|entry| if forgotten(&entry) { Entry { item: Item::NotInRedo, ..entry } } else { entry }).collect();
}

fn is_lob(table: &Table, column: usize) -> bool {
    table.columns[column].data_type.is_logged_only_when_written()
}

/// What the strays do to a transaction's changes.
#[derive(Default)]
pub struct Fates {
    cancelled: HashSet<u64>,
    doubted: HashSet<u64>,
    /// The strays that match no change.
    pub unmatched: usize,
}

impl Fates {
    #[inline]
    pub fn is_cancelled(&self, change: &Header) -> bool {
        !self.cancelled.is_empty() && self.cancelled.contains(&change.serial)
    }

    /// Whether some of the change's `DBMS_LOB` calls were undone, so that its LOB is unknown.
    #[inline]
    pub fn is_doubted(&self, change: &Header) -> bool {
        change.calls > 0 && self.doubted.contains(&change.serial)
    }

    #[inline]
    pub fn settle(log: &Log, strays: &[Undo]) -> Result<Self> {
        let mut fates = Self::default();
        if !strays.is_empty() {
            let mut waiting = Waiting { strays, is_taken: vec![false; strays.len()], stacks: HashMap::default() };
            fates.match_earlier_changes(log, &mut waiting)?;
            fates.match_later_changes(log, &mut waiting)?;
            fates.unmatched = waiting.is_taken.iter().filter(|&&is_taken| !is_taken).count();
        }
        Ok(fates)
    }

    fn match_earlier_changes(&mut self, log: &Log, waiting: &mut Waiting<'_>) -> Result<()> {
        let mut later = waiting.strays.iter().enumerate().rev().peekable();
        log.backwards(|change| {
            while let Some((index, stray)) = later.next_if(|(_, stray)| stray.serial > change.serial) {
                waiting.add(index, stray.row_id.map_or(Row::Placeholder, Row::Real));
                waiting.add(index, Row::Any);
            }
            let rows = change.real_row_id().map_or([Row::Any; 2], |id| [Row::Real(id), Row::Placeholder]);
            let undone =
                (0..change.calls.max(1)).take_while(|_| rows.iter().any(|&row| waiting.take(change, row))).count();
            if undone as u32 >= change.calls.max(1) {
                self.cancelled.insert(change.serial);
            } else if undone > 0 {
                self.doubted.insert(change.serial);
            }
        })
    }

    /// An undo row has been seen to come before its change.
    fn match_later_changes(&mut self, log: &Log, waiting: &mut Waiting<'_>) -> Result<()> {
        if waiting.is_taken.iter().all(|&is_taken| is_taken) {
            return Ok(());
        }
        waiting.stacks.clear();
        let mut earlier = waiting.strays.iter().enumerate().peekable();
        log.forwards(|record| {
            let change = &record.header;
            while let Some((index, stray)) = earlier.next_if(|(_, stray)| stray.serial <= change.serial) {
                stray.row_id.into_iter().for_each(|id| waiting.add(index, Row::Real(id)));
            }
            if !self.is_cancelled(change) && change.real_row_id().is_some_and(|id| waiting.take(change, Row::Real(id)))
            {
                self.cancelled.insert(change.serial);
            }
            Ok(())
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Row {
    Real(RowId),
    Placeholder,
    Any,
}

/// The strays that a pass has reached, the nearest on top. One can be on two stacks.
struct Waiting<'a> {
    strays: &'a [Undo],
    is_taken: Vec<bool>,
    stacks: HashMap<(TableId, Kind, Row), smallvec::SmallVec<[usize; 2]>>,
}

impl Waiting<'_> {
    fn add(&mut self, index: usize, row: Row) {
        let stray = &self.strays[index];
        self.stacks.entry((stray.table, stray.kind, row)).or_default().push(index);
    }

    fn take(&mut self, change: &Header, row: Row) -> bool {
        let kinds = if change.kind == Kind::Unsupported {
            &[Kind::Insert, Kind::Update, Kind::Delete][..]
        } else {
            &[change.kind]
        };
        for &kind in kinds {
            let Some(stack) = self.stacks.get_mut(&(change.version.table, kind, row)) else { continue };
            while stack.last().is_some_and(|&index| self.is_taken[index]) {
                stack.pop();
            }
            if let Some(&index) =
                stack.last().filter(|&&index| change.calls == 0 || self.strays[index].could_be_for_lob())
            {
                self.is_taken[index] = true;
                return true;
            }
        }
        false
    }
}
