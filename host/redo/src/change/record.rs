//! A change as bytes. The journal stores these too, so a new form needs a new journal format.

use orefine_model::{Code, Error, RedoAddress, RedoId, RedoRow, RowId, Scn, Table, TableId, TableName};

use super::{ByteReader, Cells, CellsRef, Item};
use crate::sql::{self, dml::ImageSide};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Insert,
    Update,
    Delete,
    Truncate,
    Unsupported,
}

pub mod flags {
    /// The row could not be decoded, and the cells hold the error instead.
    pub const FAULT: u8 = 1;
    /// Several rows were folded into this change, which may therefore be more than one statement.
    pub const FOLDED: u8 = 2;
    /// An undo row reversed some of the change's `DBMS_LOB` calls, or all of them.
    pub const PARTLY_UNDONE: u8 = 4;
    /// The change's first row had a placeholder ROWID.
    pub const BEGAN_WITH_PLACEHOLDER: u8 = 8;
}

/// A table version, in a form that holds across restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableVersion {
    pub table: TableId,
    pub number: u32,
}

impl TableVersion {
    /// For a row whose table has no usable layout. Table ids start at 1.
    pub const UNKNOWN: Self = Self { table: TableId(0), number: 0 };

    pub fn of(table: &Table) -> Self {
        Self { table: table.id, number: table.version }
    }
}

#[derive(Clone, Copy)]
pub struct RecordHeader {
    pub kind: ChangeKind,
    pub flags: u8,
    /// How many `DBMS_LOB` calls on a real ROWID make up the change. Each may be undone on its own.
    pub calls: u32,
    pub version: TableVersion,
    /// Rises within a transaction, and is never used twice.
    pub serial: u64,
    pub scn: Scn,
    pub time: i64,
    pub place: RedoId,
    pub thread: u16,
    pub rs_id: Option<RedoAddress>,
    /// The real ROWID if any of the change's rows had it.
    pub row_id: Option<RowId>,
}

impl RecordHeader {
    #[inline]
    pub fn new(kind: ChangeKind, version: TableVersion, row: &RedoRow<'_>) -> Self {
        let RedoRow { scn, time, place, thread, rs_id, row_id, .. } = *row;
        let flags = if row_id.is_some_and(|id| id.is_placeholder()) { flags::BEGAN_WITH_PLACEHOLDER } else { 0 };
        Self { kind, flags, calls: 0, version, serial: 0, scn, time, place, thread, rs_id, row_id }
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    pub fn real_row_id(&self) -> Option<RowId> {
        self.row_id.filter(|id| !id.is_placeholder())
    }
}

/// The total length comes first and last, so that records can be walked in both directions.
pub struct ChangeRecord<'a> {
    pub header: RecordHeader,
    entries: &'a [u8],
    text: &'a [u8],
}

const HEADER_SIZE: usize = 97;
const KINDS: [ChangeKind; 5] =
    [ChangeKind::Insert, ChangeKind::Update, ChangeKind::Delete, ChangeKind::Truncate, ChangeKind::Unsupported];

struct ByteWriter<'a>(&'a mut [u8]);

impl ByteWriter<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N]) -> &mut Self {
        let (start, rest) = std::mem::take(&mut self.0).split_first_chunk_mut().expect("room for the header");
        (*start, self.0) = (bytes, rest);
        self
    }

    #[inline(always)]
    fn address(&mut self, address: RedoAddress) -> &mut Self {
        self.put(address.sequence.to_le_bytes()).put(address.block.to_le_bytes()).put(address.byte.to_le_bytes())
    }
}

impl ByteReader<'_> {
    #[inline(always)]
    fn address(&mut self) -> RedoAddress {
        RedoAddress { sequence: self.u32(), block: self.u32(), byte: self.u16() }
    }
}

impl<'a> ChangeRecord<'a> {
    #[inline]
    pub fn size_for(cells: CellsRef<'_>) -> usize {
        HEADER_SIZE + cells.entries.len() + cells.text.len() + 4
    }

    #[inline]
    pub fn write(header: &RecordHeader, cells: CellsRef<'_>, out: &mut Vec<u8>) {
        let length = (Self::size_for(cells) as u32).to_le_bytes();
        let mut fixed = [0; HEADER_SIZE];
        let mut writer = ByteWriter(&mut fixed);
        writer.put(length).put((cells.entries.len() as u32).to_le_bytes());
        writer.put([header.kind as u8, header.flags, header.rs_id.is_some().into()]).put(header.calls.to_le_bytes());
        writer.put(header.version.table.0.to_le_bytes()).put(header.version.number.to_le_bytes());
        writer.put(header.serial.to_le_bytes()).put(header.scn.0.to_le_bytes()).put(header.time.to_le_bytes());
        writer.put(header.place.thread.to_le_bytes()).address(header.place.address);
        writer.put(header.place.ssn.to_le_bytes()).put(header.place.ordinal.to_le_bytes());
        writer.put(header.thread.to_le_bytes()).address(header.rs_id.unwrap_or_default());
        writer.put(header.row_id.map_or([0; 18], |id| *id.as_bytes()));
        out.extend_from_slice(&fixed);
        out.extend_from_slice(cells.entries);
        out.extend_from_slice(cells.text.as_bytes());
        out.extend_from_slice(&length);
    }

    #[inline]
    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(
            #[inline(always)]
            move || Some(Self::read(bytes.split_off(..u32::from_le_bytes(*bytes.first_chunk()?) as usize)?)),
        )
    }

    /// The last record, and those before it.
    pub fn split_last(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (rest, record) = bytes.split_at(bytes.len() - u32::from_le_bytes(*bytes.last_chunk()?) as usize);
        Some((Self::read(record), rest))
    }

    #[inline(always)]
    fn read(record: &'a [u8]) -> Self {
        let (fixed, body) = record[..record.len() - 4].split_first_chunk::<HEADER_SIZE>().expect("a whole record");
        let reader = &mut ByteReader(&fixed[4..]);
        let (entries, text) = body.split_at(reader.u32() as usize);
        let [kind, flags, has_rs_id] = reader.array();
        let header = RecordHeader {
            kind: KINDS[usize::from(kind)],
            flags,
            calls: reader.u32(),
            version: TableVersion { table: TableId(reader.u32()), number: reader.u32() },
            serial: reader.u64(),
            scn: Scn(reader.u64()),
            time: reader.u64() as i64,
            place: RedoId { thread: reader.u16(), address: reader.address(), ssn: reader.u32(), ordinal: reader.u32() },
            thread: reader.u16(),
            rs_id: Some(reader.address()).filter(|_| has_rs_id == 1),
            row_id: RowId::parse(&reader.array::<18>()),
        };
        Self { header, entries, text }
    }

    pub fn size(&self) -> usize {
        HEADER_SIZE + self.entries.len() + self.text.len() + 4
    }

    #[inline]
    pub fn cells(&self) -> CellsRef<'a> {
        CellsRef { entries: self.entries, text: sql::from_utf8(self.text).expect("text that was a String") }
    }

    /// The error that [`Cells::of_fault`] packed.
    pub fn fault(&self) -> Option<Error> {
        let cells = self.header.has(flags::FAULT).then(|| self.cells())?;
        let text =
            |index| if let Some(Item::Text(text)) = cells.get(ImageSide::After, index) { Some(text) } else { None };
        let code = if let Some(Item::Int(code)) = cells.get(ImageSide::Before, 0) { code as u16 } else { 0 };
        let mut error = Error::new(Code::new(code), text(0).unwrap_or_default());
        if let Some(place) = text(1) {
            error = error.at(place);
        }
        if let Some(remedy) = text(2) {
            error = error.with_remedy(remedy);
        }
        if let (Some(owner), Some(table)) = (text(4), text(5)) {
            error = error.in_table(&TableName { container: text(3).map(Into::into), ..TableName::new(owner, table) });
        }
        Some(error.at(format_args!("SCN {}, {}", self.header.scn, self.header.place)))
    }
}

impl Cells {
    /// An error as cells, so that any number of bad rows can spill and be undone as good ones are.
    pub fn of_fault(error: &Error) -> Self {
        let name = error.table();
        let texts = [
            Some(error.cause()),
            error.place(),
            error.remedy(),
            name.and_then(|name| name.container.as_deref()),
            name.map(|name| name.owner.as_str()),
            name.map(|name| name.table.as_str()),
        ];
        let mut cells = Self::default();
        cells.push(ImageSide::Before, 0, Item::Int(error.code().unwrap_or(Code::UNDECODABLE).number().into()));
        for (index, text) in texts.into_iter().enumerate() {
            cells.push(ImageSide::After, index, text.map_or(Item::Null, Item::Text));
        }
        cells
    }
}
