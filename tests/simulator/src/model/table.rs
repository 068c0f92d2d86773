//! Column types, layouts, and rows with their history.

use std::fmt;
use std::sync::Arc;

use super::{Tx, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// Precision and scale.
    Number(u8, i8),
    /// NUMBER with neither.
    AnyNumber,
    Float,
    BinaryFloat,
    BinaryDouble,
    /// The length counts characters below 4000, and bytes from there. Beyond 4000 bytes it is an extended string.
    Varchar2(u16),
    Char(u16),
    NVarchar2(u16),
    NChar(u16),
    Raw(u16),
    Date,
    Timestamp(u8),
    TimestampTz(u8),
    TimestampLtz(u8),
    IntervalYm,
    IntervalDs,
    Long,
    LongRaw,
    Clob,
    NClob,
    Blob,
    Xml,
}

impl Type {
    pub fn is_lob(self) -> bool {
        matches!(self, Self::Clob | Self::NClob | Self::Blob)
    }

    pub fn is_extended(self) -> bool {
        matches!(self, Self::Varchar2(length @ 1001..) if length != 4000)
    }

    /// Whether supplemental logging can put the column in a WHERE clause.
    pub fn is_scalar(self) -> bool {
        !(self.is_lob() || self.is_extended() || matches!(self, Self::Xml | Self::Long | Self::LongRaw))
    }

    pub fn is_national(self) -> bool {
        matches!(self, Self::NVarchar2(_) | Self::NChar(_) | Self::NClob)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Number(precision, scale) => write!(f, "NUMBER({precision},{scale})"),
            Self::AnyNumber => f.write_str("NUMBER"),
            Self::Float => f.write_str("FLOAT(126)"),
            Self::BinaryFloat => f.write_str("BINARY_FLOAT"),
            Self::BinaryDouble => f.write_str("BINARY_DOUBLE"),
            Self::Varchar2(length @ 4000..) => write!(f, "VARCHAR2({length})"),
            Self::Varchar2(length) => write!(f, "VARCHAR2({length} CHAR)"),
            Self::Char(length) => write!(f, "CHAR({length} CHAR)"),
            Self::NVarchar2(length) => write!(f, "NVARCHAR2({length})"),
            Self::NChar(length) => write!(f, "NCHAR({length})"),
            Self::Raw(length) => write!(f, "RAW({length})"),
            Self::Date => f.write_str("DATE"),
            Self::Timestamp(digits) => write!(f, "TIMESTAMP({digits})"),
            Self::TimestampTz(digits) => write!(f, "TIMESTAMP({digits}) WITH TIME ZONE"),
            Self::TimestampLtz(digits) => write!(f, "TIMESTAMP({digits}) WITH LOCAL TIME ZONE"),
            Self::IntervalYm => f.write_str("INTERVAL YEAR(4) TO MONTH"),
            Self::IntervalDs => f.write_str("INTERVAL DAY(5) TO SECOND(6)"),
            Self::Long => f.write_str("LONG"),
            Self::LongRaw => f.write_str("LONG RAW"),
            Self::Clob => f.write_str("CLOB"),
            Self::NClob => f.write_str("NCLOB"),
            Self::Blob => f.write_str("BLOB"),
            Self::Xml => f.write_str("XMLTYPE"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    #[default]
    Visible,
    Invisible,
    /// Computed on reading, so never in redo.
    Virtual,
    /// Gone for users, but still holding its place in the stored row.
    Unused,
    /// Hidden. It has a bit for each nullable column that was added with a default, set in the rows that store it.
    Guard,
}

#[derive(Clone, Debug)]
pub struct Column {
    /// Its index in a [`Row`]; never reused within a table.
    pub id: usize,
    pub name: String,
    pub kind: Type,
    pub storage: Storage,
    pub not_null: bool,
    /// The text of its `DEFAULT`.
    pub default: Option<String>,
    pub guard_bit: Option<u8>,
}

impl Column {
    pub fn new(name: &str, kind: Type) -> Self {
        Self {
            id: 0,
            name: name.into(),
            kind,
            storage: Storage::Visible,
            not_null: false,
            default: None,
            guard_bit: None,
        }
    }

    /// The name that Oracle made up for its NOT NULL constraint, in the table with this object id.
    pub(crate) fn not_null_name(&self, object: u32) -> String {
        format!("SYS_C{object}{:04}", self.id)
    }

    /// Whether statements can give it a value.
    pub fn is_writable(&self) -> bool {
        matches!(self.storage, Storage::Visible | Storage::Invisible)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LobStorage {
    #[default]
    SecureFile,
    BasicFile,
    /// `DISABLE STORAGE IN ROW`, whose writes can come before their INSERT and without a locator.
    BasicFileOutOfRow,
}

/// How a nullable column with a default is added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Guarding {
    /// Every row is rewritten.
    #[default]
    None,
    /// With a guard column, which LogMiner shows in all rows.
    Shown,
    /// With a guard column, which LogMiner shows only in rows without names.
    Hidden,
}

/// A table's definition between two DDL statements.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The pluggable database, in a CDB; the first if none is named.
    pub pdb: Option<String>,
    pub owner: String,
    pub name: String,
    pub columns: Vec<Column>,
    /// Column ids.
    pub key: Vec<usize>,
    /// Whether the key is NOVALIDATE over an index that is not unique, so that older rows can share it.
    pub key_is_unproven: bool,
    pub guarding: Guarding,
    pub index_organized: bool,
    /// 0 for a table that is not partitioned.
    pub partitions: usize,
    /// Supplemental logging of the key only, rather than of all columns.
    pub logs_key_only: bool,
    pub lob_storage: LobStorage,
    /// `DATA_OBJV#`.
    pub version: u32,
}

impl Layout {
    pub fn new(owner: &str, name: &str) -> Self {
        Self { owner: owner.into(), name: name.into(), version: 1, ..Self::default() }
    }

    pub fn column(self, name: &str, kind: Type) -> Self {
        self.with(Column::new(name, kind))
    }

    /// Adds a column to the table and to its primary key.
    pub fn key(mut self, name: &str, kind: Type) -> Self {
        self.key.push(self.columns.len());
        self.with(Column { not_null: true, ..Column::new(name, kind) })
    }

    pub fn with(mut self, column: Column) -> Self {
        self.columns.push(Column { id: self.columns.len(), ..column });
        self
    }

    pub fn full_name(&self) -> String {
        format!("{}.{}", self.owner, self.name)
    }

    pub fn named(&self, name: &str) -> &Column {
        let found = self.columns.iter().find(|column| column.name == name);
        found.unwrap_or_else(|| panic!("{} has no column {name}", self.full_name()))
    }

    pub fn by_id(&self, id: usize) -> &Column {
        self.columns.iter().find(|column| column.id == id).expect("the id belongs to this layout")
    }

    pub fn writable(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.is_writable())
    }

    /// The columns that take a `COL n` number, in that order.
    pub fn stored(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.storage != Storage::Virtual)
    }

    pub fn has(&self, test: impl Fn(Type) -> bool) -> bool {
        self.writable().any(|column| test(column.kind))
    }
}

/// Values by column id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    values: Vec<Value>,
    /// The columns that the row is older than. A query shows their defaults, and redo shows NULL.
    unstored: Vec<usize>,
}

impl Row {
    pub fn get(&self, column: usize) -> &Value {
        self.values.get(column).unwrap_or(&Value::Null)
    }

    pub(crate) fn set(&mut self, column: usize, value: Value) {
        self.values.resize(self.values.len().max(column + 1), Value::Null);
        self.values[column] = value;
        self.unstored.retain(|&id| id != column);
    }

    pub(crate) fn set_unstored(&mut self, column: usize, default: Value) {
        self.set(column, default);
        self.unstored.push(column);
    }

    /// What the row's bytes hold.
    pub(crate) fn stored(&self, layout: &Layout, column: &Column) -> Value {
        if column.storage == Storage::Guard {
            let stored = layout.columns.iter().filter(|each| !self.unstored.contains(&each.id));
            let bits = stored.filter_map(|each| each.guard_bit).fold(0, |bits, bit| bits | 1 << bit);
            return if bits == 0 { Value::Null } else { Value::Bytes(vec![bits]) };
        }
        if self.unstored.contains(&column.id) { Value::Null } else { self.get(column.id).clone() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableId(pub usize);

/// A place for a row. As with a ROWID, another row may take it once it is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowId {
    pub table: TableId,
    pub(crate) slot: usize,
}

#[derive(Default)]
pub(crate) struct Slot {
    /// Committed states, oldest first, each with its commit SCN.
    pub history: Vec<(u64, Option<Arc<Row>>)>,
    /// The transaction behind each of those states that DML made, by its index.
    pub authors: Vec<(usize, super::Xid)>,
    /// With the changes of the transaction that holds the lock.
    pub current: Option<Arc<Row>>,
    pub lock: Option<Tx>,
    pub segment: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub object: u32,
    pub data_object: u32,
}

pub struct Table {
    pub layout: Arc<Layout>,
    pub dropped: bool,
    pub(crate) earlier_layouts: Vec<Arc<Layout>>,
    pub(crate) object: u32,
    pub(crate) container: u32,
    /// The table itself, its partitions, or the top index of an index-organized table.
    pub(crate) segments: Vec<Segment>,
    pub(crate) slots: Vec<Slot>,
    /// No earlier slot is free, so that filling a table takes linear time.
    pub(crate) full_below: usize,
    pub(crate) next_column: usize,
    /// A flashback query cannot reach back beyond this.
    pub(crate) last_ddl_scn: u64,
    pub(crate) last_ddl_time: i64,
}

pub(crate) const PLACEHOLDER_ROWID: &str = "AAAAAAAAAAAAAAAAAA";
pub(crate) const ROWS_A_BLOCK: usize = 4;
pub(crate) const FIRST_BLOCK: usize = 128;
pub(crate) const DATA_FILE: u32 = 12;

pub(crate) fn rowid_text(data_object: u64, file: u64, block: u64, row: u64) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let digits = |(number, width): (u64, u32)| (0..width).rev().map(move |at| (number >> (6 * at) & 63) as usize);
    let fields = [(data_object, 6), (file, 3), (block, 6), (row, 3)];
    fields.into_iter().flat_map(digits).map(|digit| char::from(DIGITS[digit])).collect()
}

impl Table {
    pub(crate) fn slot_to_release(&mut self, slot: usize) -> &mut Slot {
        self.full_below = self.full_below.min(slot);
        &mut self.slots[slot]
    }

    /// Every layout that it has had, oldest first.
    pub fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.earlier_layouts.iter().chain([&self.layout]).map(Arc::as_ref)
    }

    /// The committed rows that a query `AS OF SCN` sees, each with its slot.
    pub fn rows_as_of(&self, scn: u64) -> impl Iterator<Item = (usize, &Arc<Row>)> {
        self.slots.iter().enumerate().filter_map(move |(index, slot)| {
            Some((index, slot.history.iter().rfind(|(committed, _)| *committed <= scn)?.1.as_ref()?))
        })
    }

    pub(crate) fn rowid(&self, slot: usize) -> String {
        let segment = self.segments[self.slots[slot].segment];
        let (block, row) = (FIRST_BLOCK + slot / ROWS_A_BLOCK, slot % ROWS_A_BLOCK);
        rowid_text(segment.data_object.into(), DATA_FILE.into(), block as u64, row as u64)
    }
}
