//! Values that reach redo in pieces: LOBs, XML documents and extended strings.

use std::sync::Arc;

use super::dml::{cells, image, is_always_logged};
use super::redo::{Body, Cells, Placement, Record, code};
use super::transaction::Step;
use super::{Change, Column, Database, InRedo, LobStorage, Op, Row, RowId, Tx, Type, Value};

/// A call of `DBMS_LOB`. Offsets start at 1, and count bytes or code points.
#[derive(Clone, Debug)]
pub enum LobCall {
    Write { offset: usize, data: Value },
    Trim { length: usize },
    Erase { offset: usize, amount: usize },
}

impl LobCall {
    fn code(&self) -> u8 {
        match self {
            Self::Write { .. } => code::LOB_WRITE,
            Self::Trim { .. } => code::LOB_TRIM,
            Self::Erase { .. } => code::LOB_ERASE,
        }
    }

    fn applied_to(&self, lob: &Value) -> Value {
        let characters = |text: &str| text.chars().collect::<Vec<_>>();
        match (lob, self) {
            (Value::Text(text), Self::Write { data: Value::Text(data), .. }) => {
                Value::Text(self.edit(characters(text), &characters(data), ' ').into_iter().collect())
            }
            (Value::Text(text), _) => Value::Text(self.edit(characters(text), &[], ' ').into_iter().collect()),
            (Value::Bytes(bytes), Self::Write { data: Value::Bytes(data), .. }) => {
                self.edit(bytes.clone(), data, 0).into()
            }
            (Value::Bytes(bytes), _) => self.edit(bytes.clone(), &[], 0).into(),
            _ => panic!("DBMS_LOB needs a LOB that is not NULL"),
        }
    }

    fn edit<T: Copy>(&self, mut units: Vec<T>, data: &[T], blank: T) -> Vec<T> {
        match *self {
            Self::Write { offset, .. } => {
                units.resize(units.len().max(offset - 1 + data.len()), blank);
                units[offset - 1..][..data.len()].copy_from_slice(data);
            }
            Self::Trim { length } => units.truncate(length),
            Self::Erase { offset, amount } => units[offset - 1..][..amount].fill(blank),
        }
        units
    }
}

/// Whether the value is a LONG that its statement has no room for.
pub(super) fn is_large_long(kind: Type, value: &Value) -> bool {
    kind == Type::Long && !value.is_null() && value.length() > 4000
}

impl Database {
    /// Logs an INSERT or UPDATE. A large LONG is a stand-in there, and rows of its own follow. No source shows
    /// their text, so they have none.
    pub(super) fn log_with_long(&mut self, tx: Tx, mut record: Record) {
        let piece = Record { code: code::LONG_DATA, body: Body::Nothing, ..record.clone() };
        let mut pieces = 0;
        if let (Some(object), Body::Insert(set) | Body::Update { set, .. }) = (&record.object, &mut record.body) {
            for (_, value) in set.iter_mut().filter(|(id, value)| is_large_long(object.layout.by_id(*id).kind, value)) {
                pieces = std::mem::replace(value, "LONG DATA".into()).length().div_ceil(4000);
            }
        }
        self.log(tx, record);
        (0..pieces).for_each(|_| self.log(tx, Record { placement: Placement::WithPrevious, ..piece.clone() }));
    }

    /// Whether the column's value is too large to stay in the row.
    pub(super) fn is_large(&self, column: &Column, row: &Row) -> bool {
        const IN_ROW_BYTES: usize = 3964;
        match (column.kind, row.get(column.id)) {
            (Type::Xml, value) => !value.is_null(),
            (Type::Clob, Value::Text(text)) if !self.options.charset.is_multibyte() => {
                text.chars().count() > IN_ROW_BYTES
            }
            (Type::Clob | Type::NClob, Value::Text(text)) => text.encode_utf16().count() * 2 > IN_ROW_BYTES,
            (Type::Blob, Value::Bytes(bytes)) => bytes.len() > IN_ROW_BYTES,
            (kind, Value::Text(text)) => kind.is_extended() && text.len() > IN_ROW_BYTES,
            _ => false,
        }
    }

    /// Logs a whole new value. One that `replaces` another ends with a trim to its length.
    pub(super) fn write_whole(
        &mut self,
        tx: Tx,
        row: RowId,
        column: &Column,
        value: &Value,
        matching: &Arc<Cells>,
        replaces: bool,
    ) {
        let (begin, write, end) = match column.kind {
            Type::Xml => (code::XML_BEGIN, code::XML_WRITE, Some(code::XML_END)),
            Type::Varchar2(_) => (code::STRING_BEGIN, code::STRING_WRITE, Some(code::STRING_END)),
            _ => (code::LOB_LOCATOR, code::LOB_WRITE, None),
        };
        let locator = Body::Locator { column: column.id, matching: matching.clone() };
        let piece = |call| Body::Piece { column: column.id, matching: matching.clone(), call };
        self.log(tx, self.about(row, begin, locator.clone()));
        let (length, size) = (value.length(), [1022, 1990, 3000][self.random.usize(..3)]);
        for (start, data) in value.pieces(size) {
            let call = LobCall::Write { offset: start + 1, data };
            let placement = if start == 0 || end.is_some() { Placement::WithPrevious } else { Placement::Own };
            self.log(tx, Record { placement, ..self.about(row, write, piece(call)) });
        }
        if let Some(end) = end {
            self.log(tx, Record { placement: Placement::WithPrevious, ..self.about(row, end, Body::Nothing) });
        } else if replaces {
            if self.table(row.table).layout.lob_storage != LobStorage::SecureFile {
                self.log(tx, self.about(row, code::LOB_LOCATOR, locator));
            }
            self.log(tx, self.about(row, code::LOB_TRIM, piece(LobCall::Trim { length })));
        }
    }

    /// Logs the content of a new row's only LOB ahead of the INSERT, where its storage has that effect.
    /// Returns whether it did.
    pub(super) fn write_before_insert(&mut self, tx: Tx, row: RowId, new: &Row) -> bool {
        let layout = self.layout(row.table);
        let lobs: Vec<&Column> = layout.writable().filter(|column| !column.kind.is_scalar()).collect();
        let &[column] = &lobs[..] else { return false };
        // After an earlier locator, nothing would show that these writes are not for that one.
        let applies = layout.lob_storage == LobStorage::BasicFileOutOfRow
            && self.options.dialect.split_framing
            && self.open[&tx].start.is_none()
            && column.kind.is_lob()
            && self.is_large(column, new);
        if !applies {
            return false;
        }
        for (start, data) in new.get(column.id).pieces(1022) {
            let call = LobCall::Write { offset: start + 1, data };
            let piece = Body::Piece { column: column.id, matching: Arc::default(), call };
            self.log(tx, self.about(row, code::LOB_WRITE, piece));
        }
        true
    }

    /// Changes part of a LOB, so that redo holds only that part.
    pub fn call_lob(&mut self, tx: Tx, row: RowId, column: &str, call: LobCall) {
        let (layout, old) = (self.layout(row.table), self.row(row));
        let id = layout.named(column).id;
        let mut new = Row::clone(&old);
        new.set(id, call.applied_to(old.get(id)));

        let is_logged = |column: &Column| is_always_logged(&layout, column);
        let matching = Arc::new(cells(&layout, &old, is_logged));
        self.log(tx, self.at(row, code::LOB_LOCATOR, Body::Locator { column: id, matching: matching.clone() }));
        let (code, is_write) = (call.code(), matches!(call, LobCall::Write { .. }));
        let leaves_nothing = matches!(call, LobCall::Trim { length: 0 });
        let piece = Body::Piece { column: id, matching, call };
        self.log(tx, if is_write { self.at(row, code, piece) } else { self.about(row, code, piece) });

        let steps = &self.open[&tx].steps;
        let may_join_previous = self.was_just_changed(tx, row);
        let mut after = image(&layout, &new, is_logged);
        if leaves_nothing || steps.iter().any(|step| step.row == row) {
            let position = layout.columns.iter().position(|column| column.id == id);
            after[position.expect("the column is in the layout")].in_redo = InRedo::Perhaps;
        }
        let set = vec![(id, super::dml::empty(layout.by_id(id).kind))];
        let undo = self.at(row, code::UPDATE, Body::Update { set, matching: vec![] });
        let before = Some(image(&layout, &old, is_logged));
        let change = Change {
            op: Op::Update,
            table: row.table,
            layout: layout.clone(),
            before,
            after: Some(after),
            may_join_previous,
        };
        self.apply(tx, Some(new), Step { row, old: Some(old), change, undo, open_ended: true });
    }
}
