//! INSERT, UPDATE and DELETE: what each does to a row, and which records it leaves.

use std::sync::Arc;

use super::lob::is_large_long;
use super::redo::{Body, Cells, Placement, Record, code};
use super::table::Slot;
use super::transaction::Step;
use super::{Cell, Change, Column, Database, Image, InRedo, Layout, Op, Row, RowId, Storage, TableId, Tx, Type, Value};

pub(super) fn image(layout: &Layout, row: &Row, in_redo: impl Fn(&Column) -> bool) -> Image {
    let cell = |column: &Column| Cell {
        value: row.get(column.id).clone(),
        in_redo: match column.is_writable() && in_redo(column) {
            true if is_large_long(column.kind, row.get(column.id)) => InRedo::Perhaps,
            true => InRedo::Yes,
            false => InRedo::No,
        },
    };
    layout.columns.iter().map(cell).collect()
}

/// Whether supplemental logging puts the column in the WHERE clause of every update.
pub(super) fn is_always_logged(layout: &Layout, column: &Column) -> bool {
    column.kind.is_scalar() && (!layout.logs_key_only || layout.key.contains(&column.id))
}

pub(super) fn cells(layout: &Layout, row: &Row, wanted: impl Fn(&Column) -> bool) -> Cells {
    layout.stored().filter(|column| wanted(column)).map(|column| (column.id, row.stored(layout, column))).collect()
}

/// What stands for a LOB or an extended string whose content follows.
pub(super) fn empty(kind: Type) -> Value {
    match kind {
        Type::Blob => Value::Bytes(vec![]),
        Type::Clob | Type::NClob => Value::Text(String::new()),
        _ if kind.is_extended() => "LM_EMPTY_STRING".into(),
        _ => Value::Null,
    }
}

impl Database {
    /// The rows that `tx` could change without waiting for a lock.
    pub fn free_rows(&self, tx: Tx, table: TableId) -> Vec<RowId> {
        let slots = self.table(table).slots.iter().enumerate();
        let free = slots.filter(|(_, slot)| slot.current.is_some() && slot.lock.is_none_or(|holder| holder == tx));
        free.map(|(slot, _)| RowId { table, slot }).collect()
    }

    /// The row as the transaction that last changed it sees it.
    pub fn row(&self, row: RowId) -> Arc<Row> {
        self.table(row.table).slots[row.slot].current.clone().expect("the row exists")
    }

    /// The transaction's last statement, if it was on this row. Statements on another owner's tables do not count,
    /// since an engine that does not capture those never sees them.
    fn last_step_on(&self, tx: Tx, row: RowId) -> Option<&Step> {
        let owner = &self.table(row.table).layout.owner;
        self.open[&tx].steps.iter().rfind(|step| step.change.layout.owner == *owner).filter(|step| step.row == row)
    }

    pub fn was_just_changed(&self, tx: Tx, row: RowId) -> bool {
        self.last_step_on(tx, row).is_some()
    }

    /// Whether the row was just changed by a statement whose end redo does not show.
    pub fn is_open_ended(&self, tx: Tx, row: RowId) -> bool {
        self.last_step_on(tx, row).is_some_and(|step| step.open_ended)
    }

    /// Takes a value for each writable column, in order; those left off are NULL.
    pub fn insert(&mut self, tx: Tx, table: TableId, values: impl IntoIterator<Item = Value>) -> RowId {
        let layout = self.layout(table);
        let mut new = Row::default();
        layout.writable().zip(values).for_each(|(column, value)| new.set(column.id, value));
        let row = self.free_slot(table);
        let large: Vec<&Column> = layout.writable().filter(|column| self.is_large(column, &new)).collect();
        let is_large = |column: &Column| large.iter().any(|other| other.id == column.id);

        let mut listed = cells(&layout, &new, |column| column.kind != Type::Xml);
        for (id, value) in &mut listed {
            let column = layout.by_id(*id);
            if column.is_writable() && (column.kind.is_lob() || is_large(column)) {
                *value = empty(column.kind);
            }
        }
        let small = cells(&layout, &new, |column| column.is_writable() && column.kind.is_lob() && !is_large(column));
        let mut open_ended = false;
        if large.is_empty() && small.is_empty() {
            self.log_with_long(tx, self.at(row, code::INSERT, Body::Insert(listed)));
        } else if self.write_before_insert(tx, row, &new) {
            self.log(tx, self.about(row, code::INSERT, Body::Insert(listed)));
            open_ended = true;
        } else {
            self.log(tx, self.about(row, code::INSERT, Body::Insert(listed)));
            let matching = Arc::new(cells(&layout, &new, |column| is_always_logged(&layout, column)));
            large.iter().for_each(|column| self.write_whole(tx, row, column, new.get(column.id), &matching, false));
            open_ended = self.end_statement(tx, row, small, &matching);
        }
        let after = Some(image(&layout, &new, |_| true));
        let change = Change { op: Op::Insert, table, layout, before: None, after, may_join_previous: false };
        let undo = self.at(row, code::DELETE, Body::Delete(vec![]));
        self.apply(tx, Some(new), Step { row, old: None, change, undo, open_ended });
        self.fire_triggers(tx);
        row
    }

    fn free_slot(&mut self, table: TableId) -> RowId {
        let held = &mut self.tables[table.0];
        let is_free = |&slot: &usize| held.slots[slot].current.is_none() && held.slots[slot].lock.is_none();
        let slot = (held.full_below..held.slots.len()).find(is_free).unwrap_or_else(|| {
            held.slots.push(Slot { segment: self.random.usize(..held.segments.len()), ..Slot::default() });
            held.slots.len() - 1
        });
        held.full_below = slot;
        RowId { table, slot }
    }

    pub fn update<'a>(&mut self, tx: Tx, row: RowId, set: impl IntoIterator<Item = (&'a str, Value)>) {
        let (layout, old) = (self.layout(row.table), self.row(row));
        let (mut new, mut touched) = (Row::clone(&old), vec![]);
        for (name, value) in set {
            touched.push(layout.named(name).id);
            new.set(layout.named(name).id, value);
        }
        let is_set = |column: &Column| touched.contains(&column.id);
        let is_logged =
            |column: &Column| is_always_logged(&layout, column) || (column.kind.is_scalar() && is_set(column));
        let matching = cells(&layout, &old, is_logged);
        let open_ended = if layout.writable().any(|column| is_set(column) && self.is_large(column, &new)) {
            self.update_with_pieces(tx, row, &new, &touched, matching)
        } else {
            self.update_in_row(tx, row, cells(&layout, &new, is_set), matching);
            false
        };

        let mut restored = cells(&layout, &old, is_set);
        for (id, value) in &mut restored {
            if self.is_large(layout.by_id(*id), &old) {
                *value = empty(layout.by_id(*id).kind);
            }
        }
        let undo = self.at(row, code::UPDATE, Body::Update { set: restored, matching: vec![] });
        let before = Some(image(&layout, &old, is_logged));
        let after = Some(image(&layout, &new, |column| is_logged(column) || is_set(column)));
        let change = Change {
            op: Op::Update,
            table: row.table,
            layout: layout.clone(),
            before,
            after,
            may_join_previous: false,
        };
        self.apply(tx, Some(new), Step { row, old: Some(old), change, undo, open_ended });
        self.fire_triggers(tx);
    }

    fn update_in_row(&mut self, tx: Tx, row: RowId, set: Cells, matching: Cells) {
        let layout = self.layout(row.table);
        if let [(id, value)] = &set[..]
            && self.options.dialect.closing_rows
            && layout.by_id(*id).kind.is_lob()
            && !value.is_null()
        {
            let emptied = Body::Update { set: vec![(*id, empty(layout.by_id(*id).kind))], matching: matching.clone() };
            self.log(tx, self.about(row, code::UPDATE, emptied));
            self.end_statement(tx, row, if value.length() == 0 { vec![] } else { set }, &matching);
        } else {
            self.log_with_long(tx, self.at(row, code::UPDATE, Body::Update { set, matching }));
        }
    }

    /// Returns whether the statement is open-ended.
    fn update_with_pieces(&mut self, tx: Tx, row: RowId, new: &Row, touched: &[usize], matching: Cells) -> bool {
        let (layout, old) = (self.layout(row.table), self.row(row));
        let (large, in_row): (Vec<&Column>, Vec<&Column>) =
            (layout.writable().filter(|column| touched.contains(&column.id)))
                .partition(|column| self.is_large(column, new));
        let (small, ordinary): (Vec<&Column>, Vec<&Column>) =
            in_row.into_iter().partition(|column| column.kind.is_lob());
        let values = |columns: &[&Column]| {
            columns.iter().map(|column| (column.id, new.get(column.id).clone())).collect::<Cells>()
        };

        let mut leading = values(&ordinary);
        let were_null = large.iter().filter(|column| column.kind != Type::Xml && old.get(column.id).is_null());
        leading.extend(were_null.map(|column| (column.id, empty(column.kind))));
        if !leading.is_empty() {
            self.log(tx, self.about(row, code::UPDATE, Body::Update { set: leading, matching }));
        }
        let matching = Arc::new(cells(&layout, new, |column| is_always_logged(&layout, column)));
        for column in large {
            self.write_whole(tx, row, column, new.get(column.id), &matching, !old.get(column.id).is_null());
        }
        self.end_statement(tx, row, values(&small), &matching)
    }

    /// Writes the row that gives a LOB statement its real ROWID, if there is one. Returns whether there was none.
    fn end_statement(&mut self, tx: Tx, row: RowId, small: Cells, matching: &Cells) -> bool {
        let last = match (small.is_empty(), self.options.dialect.closing_rows) {
            (false, _) => self.at(row, code::UPDATE, Body::Update { set: small, matching: matching.clone() }),
            (true, true) => self.at(row, code::INTERNAL, Body::Nothing),
            (true, false) => return true,
        };
        self.log(tx, last);
        false
    }

    pub fn delete(&mut self, tx: Tx, row: RowId) {
        self.delete_all(tx, &[row]);
    }

    /// An array DELETE, whose rows share one address.
    pub fn delete_all(&mut self, tx: Tx, rows: &[RowId]) {
        for (index, &row) in rows.iter().enumerate() {
            let (layout, old) = (self.layout(row.table), self.row(row));
            let matching = cells(&layout, &old, |column| column.kind.is_scalar());
            let placement = if index == 0 { Placement::Own } else { Placement::WithPrevious };
            self.log(tx, Record { placement, ..self.at(row, code::DELETE, Body::Delete(matching.clone())) });

            let lobs = layout.stored().filter(|column| column.kind.is_lob() && column.storage != Storage::Unused);
            let restored = matching.into_iter().chain(lobs.map(|column| (column.id, empty(column.kind)))).collect();
            let undo = self.at(row, code::INSERT, Body::Insert(restored));
            let before = Some(image(&layout, &old, |column| column.kind.is_scalar()));
            let change =
                Change { op: Op::Delete, table: row.table, layout, before, after: None, may_join_previous: false };
            self.apply(tx, None, Step { row, old: Some(old), change, undo, open_ended: false });
            self.fire_triggers(tx);
        }
    }

    /// Leaves a row that is no change.
    pub fn select_for_update(&mut self, tx: Tx, row: RowId) {
        let layout = self.layout(row.table);
        let text = format!("select * from \"{}\".\"{}\" for update", layout.owner, layout.name);
        self.log(tx, self.at(row, code::SELECT_FOR_UPDATE, Body::Verbatim(text)));
    }

    /// Leaves index maintenance or the like, which belongs to no table.
    pub fn write_internal(&mut self, tx: Tx) {
        self.log(tx, Record::new(code::INTERNAL, Body::Nothing));
    }

    /// Leaves a change that LogMiner cannot express.
    pub fn write_unsupported(&mut self, tx: Tx, row: RowId) {
        self.log(tx, self.at(row, code::UNSUPPORTED, Body::Verbatim("Unsupported".into())));
    }

    /// Leaves a change to a row, with an all-zero `RS_ID`.
    pub fn write_without_address(&mut self, tx: Tx, row: RowId) {
        self.write_internal(tx);
        let matching = cells(&self.layout(row.table), &self.row(row), |column| column.kind.is_scalar());
        self.log(tx, Record { placement: Placement::Nowhere, ..self.at(row, code::DELETE, Body::Delete(matching)) });
    }

    pub(super) fn apply(&mut self, tx: Tx, new: Option<Row>, step: Step) {
        let slot = &mut self.tables[step.row.table.0].slots[step.row.slot];
        assert!(slot.lock.is_none_or(|holder| holder == tx), "another transaction holds the row");
        (slot.current, slot.lock) = (new.map(Arc::new), Some(tx));
        self.transaction(tx).steps.push(step);
        self.transaction(tx).statements.close();
    }
}
