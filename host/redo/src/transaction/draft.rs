//! One statement's change to a row with LOBs, while its rows are still coming.

use std::sync::Arc;

use orefine_model::{DataType, Error, LobKind, Result};

use super::lob_value::LobValue;
use super::{ChangeStack, Incoming, is_fatal};
use crate::change::{Cells, CellsRef, ChangeKind, Item, RecordHeader, flags};
use crate::layout::Layout;
use crate::sql::SqlError;
use crate::sql::dml::{ImageSide, XML_TABLE_COLUMN};

pub struct ChangeDraft {
    pub header: RecordHeader,
    pub layout: Arc<Layout>,
    pub cells: Cells,
    /// The columns that LOB rows wrote.
    pub values: Vec<(usize, LobValue)>,
    /// Values that came before the statement's own row, and named no column.
    pub unplaced: Vec<LobValue>,
    /// Whether a row with the real ROWID has ended the statement.
    pub is_closed: bool,
    pub fault: Option<Error>,
}

impl ChangeDraft {
    pub fn new(header: RecordHeader, layout: &Arc<Layout>, cells: Cells) -> Self {
        let (values, unplaced) = Default::default();
        Self { header, layout: layout.clone(), cells, values, unplaced, is_closed: false, fault: None }
    }

    /// Whether a WHERE clause and ROWID can be this change's row.
    pub fn is_on_row(&self, layout: &Layout, conditions: CellsRef<'_>, row_id: Option<orefine_model::RowId>) -> bool {
        if self.layout.id != layout.id
            || self.header.kind == ChangeKind::Delete
            || self.header.real_row_id().zip(row_id).is_some_and(|(ours, theirs)| ours != theirs)
        {
            return false;
        }
        let mut image = vec![Item::NotInRedo; layout.table.columns.len()];
        let agrees = |image: &[Item<'_>]| {
            let mut scalars = conditions.on(ImageSide::Before).filter(|entry| !self.is_lob(entry.column));
            scalars.all(|entry| {
                image[entry.column] == entry.item || [image[entry.column], entry.item].contains(&Item::NotInRedo)
            })
        };
        // It is not confirmed whether a locator shows the row before or after its statement, so accept either.
        self.cells.as_ref().on(ImageSide::Before).for_each(|entry| image[entry.column] = entry.item);
        let agreed_before = self.header.kind == ChangeKind::Update && !self.is_closed && agrees(&image);
        self.cells.as_ref().on(ImageSide::After).for_each(|entry| image[entry.column] = entry.item);
        agreed_before || agrees(&image)
    }

    pub fn is_lob(&self, column: usize) -> bool {
        self.layout.table.columns[column].data_type.is_logged_only_when_written()
    }

    pub fn value(&self, column: usize) -> Option<&LobValue> {
        self.values.iter().find(|(written, _)| *written == column).map(|(_, value)| value)
    }

    fn literal(&self, column: usize) -> Option<Item<'_>> {
        self.cells.as_ref().get(ImageSide::After, column)
    }

    /// Whether the statement's own row gave the column something other than a stand-in.
    pub fn has_literal(&self, column: usize) -> bool {
        !matches!(self.literal(column), None | Some(Item::Null | Item::NotInRedo | Item::Lob([])))
    }

    /// Whether the statement's own row announces a value that other rows bring.
    pub fn has_stand_in(&self, column: usize) -> bool {
        match self.layout.table.columns[column].data_type {
            // The column may be an ordinary VARCHAR2, where NULL is just NULL. Only an extended string's stand-in means
            // that a value follows.
            DataType::Text { may_be_extended: true, .. } => self.awaits_string(column),
            _ => {
                !self.has_literal(column) && (self.header.kind == ChangeKind::Insert || self.literal(column).is_some())
            }
        }
    }

    /// Whether the statement's own row had an extended string's stand-in, and the value has not come yet.
    pub fn awaits_string(&self, column: usize) -> bool {
        matches!(self.layout.table.columns[column].data_type, DataType::Text { .. } | DataType::Raw { .. })
            && self.literal(column) == Some(Item::NotInRedo)
            && self.value(column).is_none()
    }

    /// Whether this is the first of the two INSERT rows that a table `OF XMLTYPE` has for one document.
    pub fn awaits_document(&self) -> bool {
        matches!(&self.layout.table.columns[..], [column] if column.name == XML_TABLE_COLUMN)
            && self.header.kind == ChangeKind::Insert
            && self.literal(0) == Some(Item::NotInRedo)
            && self.value(0).is_none()
    }

    /// The column's value once this change is made.
    pub fn base(&self, column: usize, incoming: &Incoming<'_>) -> Result<LobValue> {
        if let Some(value) = self.value(column).filter(|_| self.fault.is_none()) {
            return Ok(value.continued());
        }
        let unknown =
            LobValue::unknown(&self.layout.table.columns[column].data_type, incoming.spill, incoming.keeps_lobs);
        let content = match self.literal(column).filter(|_| self.unplaced.is_empty()) {
            Some(Item::Lob(bytes) | Item::Bytes(bytes)) => bytes,
            Some(Item::Text(text)) => text.as_bytes(),
            Some(Item::Null) => &[],
            _ => return Ok(unknown),
        };
        let mut value = unknown.emptied();
        value.append(content)?;
        Ok(value.continued())
    }

    /// Adds the values of the row that ends a statement.
    pub fn fold_update(&mut self, update: &RecordHeader, cells: CellsRef<'_>) {
        self.cells.extend(cells.on(ImageSide::After));
        self.header.flags |= flags::FOLDED;
        self.header.row_id = update.real_row_id().or(self.header.row_id);
        self.is_closed = true;
    }

    pub fn seal(mut self, log: &mut ChangeStack) -> Result<()> {
        if self.fault.is_none() {
            self.fault = self.place_unplaced().and_then(|()| self.store_values(log)).err();
        }
        match self.fault {
            Some(error) if is_fatal(&error) => return Err(error),
            Some(error) => log.push_fault(self.header, &error.in_table(&self.layout.table.name)),
            None => log.push(self.header, self.cells.as_ref()),
        }
        Ok(())
    }

    /// A value that named no column belongs to the one column of its type that still lacks a value.
    /// Where there are several, redo does not say which, and they are all unknown.
    fn place_unplaced(&mut self) -> Result<()> {
        while let Some(value) = self.unplaced.pop() {
            let is_vacant = |&column: &usize| {
                let is_awaited = self.literal(column).map_or(self.header.kind == ChangeKind::Insert, |item| {
                    matches!(item, Item::Lob([]) | Item::NotInRedo)
                });
                is_awaited
                    && value.kind().map(DataType::Lob).as_ref() == Some(&self.layout.table.columns[column].data_type)
            };
            let vacant: Vec<_> = (0..self.layout.table.columns.len())
                .filter(is_vacant)
                .filter(|&column| self.value(column).is_none())
                .collect();
            match vacant[..] {
                [] => return Err(unclaimed_writes()),
                [column] => self.values.push((column, value)),
                _ => vacant.iter().for_each(|&column| self.cells.push(ImageSide::After, column, Item::NotInRedo)),
            }
        }
        Ok(())
    }

    fn store_values(&mut self, log: &mut ChangeStack) -> Result<()> {
        for (column, value) in std::mem::take(&mut self.values) {
            let described = &self.layout.table.columns[column];
            let in_column = |flaw: SqlError| flaw.in_column(&described.name);
            value.check_ended().map_err(in_column)?;
            // XML and extended strings are never empty: their pieces did not come.
            let needs_pieces = matches!(value.kind(), None | Some(LobKind::Xml));
            let item = match (value.known.as_inline(), &described.data_type) {
                _ if value.is_null => Item::Null,
                _ if !value.is_whole() || needs_pieces && value.known.units() == 0 => Item::NotInRedo,
                (Some(content), DataType::Lob(_)) => Item::Lob(content),
                (Some(content), DataType::Raw { .. }) => Item::Bytes(content),
                (Some(content), _) => Item::Text(crate::sql::as_text(content)?),
                (None, DataType::Lob(_)) => {
                    log.attach(column, value.known.into_stored()?);
                    self.cells.push(ImageSide::After, column, Item::StoredLob);
                    continue;
                }
                (None, _) => {
                    return Err(in_column(SqlError::new("an extended string is longer than its type allows")).into());
                }
            };
            self.cells.push(ImageSide::After, column, item);
        }
        Ok(())
    }
}

pub fn unclaimed_writes() -> Error {
    SqlError::new("LOB writes have no locator, and no row that they could belong to follows them").into()
}
