//! Redo threads, their logs, and the records in them.

use std::sync::Arc;

use super::statement::Extent;
use super::table::{PLACEHOLDER_ROWID, Segment};
use super::{Layout, LobCall, TableId, Value};

/// How many logs of a thread are online at once.
pub(crate) const ONLINE_GROUPS: usize = 3;

/// `OPERATION_CODE`.
pub(crate) mod code {
    pub const INTERNAL: u8 = 0;
    pub const INSERT: u8 = 1;
    pub const DELETE: u8 = 2;
    pub const UPDATE: u8 = 3;
    pub const DDL: u8 = 5;
    pub const START: u8 = 6;
    pub const COMMIT: u8 = 7;
    pub const LOB_LOCATOR: u8 = 9;
    pub const LOB_WRITE: u8 = 10;
    pub const LOB_TRIM: u8 = 11;
    pub const LONG_DATA: u8 = 24;
    pub const SELECT_FOR_UPDATE: u8 = 25;
    pub const LOB_ERASE: u8 = 29;
    pub const MISSING_SCN: u8 = 34;
    pub const ROLLBACK: u8 = 36;
    pub const XML_BEGIN: u8 = 68;
    pub const XML_WRITE: u8 = 70;
    pub const XML_END: u8 = 71;
    pub const STRING_BEGIN: u8 = 91;
    pub const STRING_WRITE: u8 = 92;
    pub const STRING_END: u8 = 93;
    pub const UNSUPPORTED: u8 = 255;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Xid {
    pub undo_segment: u16,
    pub slot: u16,
    pub sequence: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Address {
    pub sequence: u32,
    pub block: u32,
    pub byte: u16,
}

/// Column ids and their values.
pub(crate) type Cells = Vec<(usize, Value)>;

/// What a record says. Its text depends on the dictionary and the session that later mine it.
#[derive(Clone, Debug, Default)]
pub(crate) enum Body {
    #[default]
    Nothing,
    /// Ends with the delimiter, if that is on.
    Statement(&'static str),
    Verbatim(String),
    Insert(Cells),
    Update {
        set: Cells,
        matching: Cells,
    },
    Delete(Cells),
    /// Selects a LOB, an XML document or an extended string.
    Locator {
        column: usize,
        matching: Arc<Cells>,
    },
    Piece {
        column: usize,
        matching: Arc<Cells>,
        call: LobCall,
    },
}

#[derive(Clone)]
pub(crate) struct Object {
    pub table: TableId,
    pub layout: Arc<Layout>,
    pub segment: Segment,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Placement {
    #[default]
    Own,
    /// Shares the `RS_ID` of the record before it.
    WithPrevious,
    /// An all-zero `RS_ID`.
    Nowhere,
}

#[derive(Clone, Default)]
pub(crate) struct Record {
    pub code: u8,
    pub body: Body,
    pub object: Option<Object>,
    /// `None` for the placeholder.
    pub rowid: Option<String>,
    pub is_undo: bool,
    /// LogMiner could not resolve the XID's sequence.
    pub partial_xid: bool,
    pub placement: Placement,
    pub scn: u64,
    /// Seconds since 1970, in UTC.
    pub time: i64,
    pub xid: Xid,
    pub container: u32,
    pub user: &'static str,
    pub session: u32,
    pub thread: u32,
    pub address: Address,
    pub ssn: u32,
    /// The SCN of its transaction's START, or 0.
    pub began: u64,
    pub statement: Option<Arc<Extent>>,
}

impl Record {
    pub fn new(code: u8, body: Body) -> Self {
        Self { code, body, ..Self::default() }
    }

    pub fn rowid(&self) -> &str {
        self.rowid.as_deref().unwrap_or(PLACEHOLDER_ROWID)
    }
}

/// What has become of a log's archived copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Archive {
    NotYet,
    Available,
    /// Purged with RMAN, so the catalog says so.
    Deleted,
    /// Removed behind the catalog's back: listed, but it cannot be opened.
    Unreadable,
    /// Aged out of the control file.
    Unlisted,
}

pub struct Log {
    pub thread: u32,
    pub sequence: u32,
    pub first_change: u64,
    /// `None` while it is current.
    pub next_change: Option<u64>,
    pub archive: Archive,
    /// Whether it holds a whole dictionary.
    pub has_dictionary: bool,
    pub(crate) first_time: i64,
    pub(crate) next_time: i64,
    pub(crate) records: Vec<Record>,
}

pub struct RedoThread {
    pub number: u32,
    pub logs: Vec<Log>,
    pub(crate) last_change: u64,
    next_block: u32,
}

impl RedoThread {
    pub(crate) fn new(number: u32) -> Self {
        Self { number, logs: vec![], last_change: 0, next_block: 2 }
    }

    pub fn is_open(&self) -> bool {
        self.logs.last().is_some_and(|log| log.next_change.is_none())
    }

    /// The logs that online groups still hold.
    pub fn online(&self) -> &[Log] {
        &self.logs[self.logs.len().saturating_sub(ONLINE_GROUPS)..]
    }

    pub(crate) fn open_log(&mut self, first_sequence: u32, scn: u64, time: i64) {
        self.logs.push(Log {
            thread: self.number,
            sequence: self.logs.last().map_or(first_sequence, |log| log.sequence + 1),
            first_change: scn,
            next_change: None,
            archive: Archive::NotYet,
            has_dictionary: false,
            first_time: time,
            next_time: time,
            records: vec![],
        });
        (self.next_block, self.last_change) = (2, scn);
    }

    pub(crate) fn close_log(&mut self, scn: u64, time: i64) {
        self.archive_closed_logs();
        if let Some(log) = self.logs.last_mut() {
            (log.next_change, log.next_time) = (Some(scn), time);
        }
    }

    pub(crate) fn archive_closed_logs(&mut self) {
        let waiting = self.logs.iter_mut().filter(|log| log.next_change.is_some() && log.archive == Archive::NotYet);
        waiting.for_each(|log| log.archive = Archive::Available);
    }

    pub(crate) fn append(&mut self, mut record: Record, random: &mut fastrand::Rng) {
        let log = self.logs.last_mut().filter(|log| log.next_change.is_none()).expect("the thread is open");
        record.thread = self.number;
        let previous = log.records.last().filter(|last| last.xid == record.xid && last.scn == record.scn);
        let is_plain_insert =
            |record: &Record| record.code == code::INSERT && record.rowid.is_some() && !record.is_undo;
        (record.address, record.ssn) = match (record.placement, previous) {
            (Placement::Nowhere, _) => (Address::default(), 0),
            // The rows of an array DELETE share their SSN too. Pieces of a LOB may or may not.
            (Placement::WithPrevious, Some(last)) => {
                let is_numbered = record.code != code::DELETE && last.address.block.is_multiple_of(2);
                (last.address, last.ssn + u32::from(is_numbered))
            }
            // The rows of a multi-row INSERT are numbered within one redo record.
            (Placement::Own, Some(last)) if is_plain_insert(last) && is_plain_insert(&record) => {
                (last.address, last.ssn + 1)
            }
            _ => {
                self.next_block += random.u32(1..4);
                let address = Address { sequence: log.sequence, block: self.next_block, byte: random.u16(4..128) * 4 };
                (address, u32::from(address.byte.is_multiple_of(5)))
            }
        };
        self.last_change = self.last_change.max(record.scn);
        log.records.push(record);
    }
}
