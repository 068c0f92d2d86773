//! The columns of `V$LOGMNR_CONTENTS` that we read, and one row's text for each.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureField {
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

/// In the order of [`CaptureField`].
const COLUMNS: [(CaptureField, &str); 24] = [
    (CaptureField::Scn, "SCN"),
    (CaptureField::Timestamp, "TIMESTAMP"),
    (CaptureField::Thread, "THREAD#"),
    (CaptureField::Xid, "XID"),
    (CaptureField::UndoSegment, "XIDUSN"),
    (CaptureField::Slot, "XIDSLT"),
    (CaptureField::Sequence, "XIDSQN"),
    (CaptureField::RsId, "RS_ID"),
    (CaptureField::Ssn, "SSN"),
    (CaptureField::Operation, "OPERATION"),
    (CaptureField::OperationCode, "OPERATION_CODE"),
    (CaptureField::Rollback, "ROLLBACK"),
    (CaptureField::Continues, "CSF"),
    (CaptureField::Status, "STATUS"),
    (CaptureField::Info, "INFO"),
    (CaptureField::Object, "DATA_OBJ#"),
    (CaptureField::ObjectVersion, "DATA_OBJV#"),
    (CaptureField::Container, "SRC_CON_ID"),
    (CaptureField::ContainerName, "SRC_CON_NAME"),
    (CaptureField::Owner, "SEG_OWNER"),
    (CaptureField::Table, "TABLE_NAME"),
    (CaptureField::RowId, "ROW_ID"),
    (CaptureField::User, "USERNAME"),
    (CaptureField::Sql, "SQL_REDO"),
];

impl CaptureField {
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
pub struct CaptureFields {
    pub bytes: Vec<u8>,
    spans: [Range<usize>; COLUMNS.len()],
    /// A bit for each column that the row has, be it NULL.
    present: u32,
    pub line: u64,
}

impl CaptureFields {
    pub fn clear(&mut self, line: u64) {
        (self.present, self.line) = (0, line);
    }

    /// An empty span is NULL, as empty text is in Oracle.
    #[inline]
    pub fn set(&mut self, field: CaptureField, span: Range<usize>) {
        self.spans[field as usize] = span;
        self.present |= 1 << field as u32;
    }

    #[inline]
    pub fn has(&self, field: CaptureField) -> bool {
        self.present & 1 << field as u32 != 0
    }

    /// Empty if the column is NULL or missing.
    #[inline]
    pub fn get(&self, field: CaptureField) -> &[u8] {
        if self.has(field) { &self.bytes[self.spans[field as usize].clone()] } else { &[] }
    }
}
