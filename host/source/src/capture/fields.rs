//! The columns of `V$LOGMNR_CONTENTS` that we read, and one row's text for each.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Scn,
    Timestamp,
    Thread,
    Xid,
    UndoSegment,
    Slot,
    Sequence,
    RsId,
    Ssn,
    Operation,
    OperationCode,
    Rollback,
    Continues,
    Status,
    Info,
    Object,
    ObjectVersion,
    Container,
    ContainerName,
    Owner,
    Table,
    RowId,
    User,
    Sql,
}

/// In the order of [`Field`].
const COLUMNS: [(Field, &str); 24] = [
    (Field::Scn, "SCN"),
    (Field::Timestamp, "TIMESTAMP"),
    (Field::Thread, "THREAD#"),
    (Field::Xid, "XID"),
    (Field::UndoSegment, "XIDUSN"),
    (Field::Slot, "XIDSLT"),
    (Field::Sequence, "XIDSQN"),
    (Field::RsId, "RS_ID"),
    (Field::Ssn, "SSN"),
    (Field::Operation, "OPERATION"),
    (Field::OperationCode, "OPERATION_CODE"),
    (Field::Rollback, "ROLLBACK"),
    (Field::Continues, "CSF"),
    (Field::Status, "STATUS"),
    (Field::Info, "INFO"),
    (Field::Object, "DATA_OBJ#"),
    (Field::ObjectVersion, "DATA_OBJV#"),
    (Field::Container, "SRC_CON_ID"),
    (Field::ContainerName, "SRC_CON_NAME"),
    (Field::Owner, "SEG_OWNER"),
    (Field::Table, "TABLE_NAME"),
    (Field::RowId, "ROW_ID"),
    (Field::User, "USERNAME"),
    (Field::Sql, "SQL_REDO"),
];

impl Field {
    /// Case and punctuation do not count, since tools drop `#` and people write `Sql Redo`.
    pub fn named(heading: &[u8]) -> Option<Self> {
        fn letters(name: &[u8]) -> impl Iterator<Item = u8> {
            name.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_uppercase)
        }
        let exact = COLUMNS.iter().find(|(_, name)| name.as_bytes().eq_ignore_ascii_case(heading));
        let alike = || COLUMNS.iter().find(|(_, name)| letters(name.as_bytes()).eq(letters(heading)));
        exact.or_else(alike).map(|&(field, _)| field)
    }

    pub fn name(self) -> &'static str {
        COLUMNS[self as usize].1
    }
}

/// One row. Its buffer is used again for the next, so reading allocates nothing.
#[derive(Default)]
pub struct Fields {
    pub bytes: Vec<u8>,
    spans: [Range<usize>; COLUMNS.len()],
    /// A bit for each column that the row has, be it NULL.
    present: u32,
    pub line: u64,
}

impl Fields {
    pub fn clear(&mut self, line: u64) {
        (self.present, self.line) = (0, line);
    }

    /// An empty span is NULL, as empty text is in Oracle.
    #[inline]
    pub fn set(&mut self, field: Field, span: Range<usize>) {
        self.spans[field as usize] = span;
        self.present |= 1 << field as u32;
    }

    #[inline]
    pub fn has(&self, field: Field) -> bool {
        self.present & 1 << field as u32 != 0
    }

    /// Empty if the column is NULL or missing.
    #[inline]
    pub fn get(&self, field: Field) -> &[u8] {
        if self.has(field) { &self.bytes[self.spans[field as usize].clone()] } else { &[] }
    }
}
