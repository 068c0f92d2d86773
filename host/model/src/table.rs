//! A table as the stages after redo see it: one version of its columns and keys.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A table's identity in one pipeline. It survives renames and restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TableId(pub u32);

impl TableId {
    /// Output tables, which plugins make, have ids from this one up.
    pub const FIRST_OUTPUT: Self = Self(1 << 31);

    pub fn is_output(self) -> bool {
        self >= Self::FIRST_OUTPUT
    }
}

/// A column's identity in one table. It survives renames and is never given to another column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ColumnId(pub u32);

impl ColumnId {
    /// Columns that plugins add have ids from this one up.
    pub const FIRST_ADDED: Self = Self(1 << 31);
}

/// `[PDB.]OWNER.TABLE`, case-exact and without quotes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// Empty when a capture's `schema.sql` names no owner.
    pub owner: String,
    pub table: String,
}

impl TableName {
    pub fn new(owner: impl Into<String>, table: impl Into<String>) -> Self {
        Self { container: None, owner: owner.into(), table: table.into() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(container) = &self.container {
            write!(f, "{container}.")?;
        }
        if !self.owner.is_empty() {
            write!(f, "{}.", self.owner)?;
        }
        f.write_str(&self.table)
    }
}

/// One version of a table. Stages cache their plans by the `Arc` that holds it, so whoever makes a
/// table hands out the same `Arc` for as long as nothing in it changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    /// Rises with each DDL that changes the layout.
    pub version: u32,
    pub name: TableName,
    /// The columns that rows carry: no virtual, unused or system ones.
    pub columns: Vec<Column>,
    /// Indexes into `columns`, in key order. Empty for a keyless table.
    pub key: Vec<usize>,
    /// The other unique keys whose columns are all NOT NULL.
    pub unique_keys: Vec<Vec<usize>>,
}

impl Table {
    pub fn column_named(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// Whether the plugins drop the whole table. It then has no topic and no schema.
    pub fn is_withheld(&self) -> bool {
        self.columns.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    /// The column's `DEFAULT`. A plugin that rewrites the column clears it, or the schema would reveal an unmasked
    /// value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<ColumnDefault>,
    /// Whether DDL added the column with a default. Records sent before then lack the column, though their rows now
    /// have that value.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_added_with_default: bool,
}

impl Column {
    /// A nullable column with no default.
    pub fn new(id: u32, name: impl Into<String>, data_type: DataType) -> Self {
        Self {
            id: ColumnId(id),
            name: name.into(),
            data_type,
            nullable: true,
            default: None,
            was_added_with_default: false,
        }
    }
}

/// A column's `DEFAULT`, where it is a literal or the current time. Other expressions have none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnDefault {
    /// A number in the form of [`crate::number`], or text as written.
    Literal(String),
    Bytes(Vec<u8>),
    Time(crate::Moment),
    /// `SYSDATE`, `SYSTIMESTAMP` and the like.
    CurrentTime,
}

/// A column's type. The comment on each variant begins with the kind of [`crate::Value`] that its cells hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DataType {
    /// `Number`. Bare NUMBER has neither figure; INTEGER is `(38, 0)`, `NUMBER(*,2)` is `(38, 2)`.
    Number { precision: Option<u8>, scale: Option<i16> },
    /// `Number`. Oracle's FLOAT is decimal; its precision counts bits.
    Float { precision: u8 },
    /// `Float`, exactly an `f32`.
    BinaryFloat,
    /// `Float`.
    BinaryDouble,
    /// `Text`. The length is the declared one, if any.
    Text {
        kind: TextKind,
        length: Option<u32>,
        /// The declared length is at most 4,000 characters, but those may take more than 4,000 bytes, which makes it an
        /// extended string. The dictionary knows whether they do and a DDL statement does not, so the same column can
        /// have either value here.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        may_be_extended: bool,
    },
    /// `Bytes`.
    Raw { length: Option<u32> },
    /// `Time`: a wall clock in whole seconds.
    Date,
    /// `Time`: a wall clock.
    Timestamp { precision: u8 },
    /// `Time`: an instant and its offset.
    TimestampTz { precision: u8 },
    /// `Time`: an instant, with offset 0.
    TimestampLtz { precision: u8 },
    /// `Int`: months.
    IntervalYearMonth,
    /// `Time`: seconds and nanoseconds, with offset 0.
    IntervalDaySecond { precision: u8 },
    /// `Lob`.
    Lob(LobKind),
    /// `Int`: 0 or 1.
    Boolean,
    /// `Int`. Only plugins make these three.
    Int32,
    /// `Int`.
    Int64,
    /// `Record`; the fields are child columns.
    Record(Vec<Column>),
    /// A type that LogMiner does not render, such as an object type. Its cells are never values.
    Unsupported(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TextKind {
    Varchar,
    Char,
    NVarchar,
    NChar,
    RowId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LobKind {
    Blob,
    Clob,
    NClob,
    Xml,
    Long,
    LongRaw,
}

impl LobKind {
    /// Whether the content is UTF-8 text.
    pub fn is_text(self) -> bool {
        !matches!(self, Self::Blob | Self::LongRaw)
    }
}

impl DataType {
    /// Text of any length.
    pub const TEXT: Self = Self::text(TextKind::Varchar, None);
    /// Bare NUMBER.
    pub const NUMBER: Self = Self::Number { precision: None, scale: None };

    /// A text type whose declared length alone decides whether it is an extended string.
    pub const fn text(kind: TextKind, length: Option<u32>) -> Self {
        Self::Text { kind, length, may_be_extended: false }
    }

    /// Whether redo holds a value only when a statement wrote it: LOBs, extended strings, and the types
    /// that Oracle stores in a LOB.
    pub fn is_logged_only_when_written(&self) -> bool {
        match self {
            Self::Lob(_) => true,
            Self::Text { may_be_extended: true, .. } => true,
            Self::Text { kind: TextKind::NVarchar, length, .. } | Self::Raw { length } => *length > Some(2000),
            Self::Text { length, .. } => *length > Some(4000),
            Self::Unsupported(name) => matches!(name.as_str(), "JSON" | "VECTOR"),
            _ => false,
        }
    }
}

/// The type as Oracle spells it.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sized = |f: &mut fmt::Formatter<'_>, name: &str, length: &Option<u32>| match length {
            Some(length) => write!(f, "{name}({length})"),
            None => f.write_str(name),
        };
        match self {
            Self::Number { precision: None, scale: None } => f.write_str("NUMBER"),
            Self::Number { precision, scale } => {
                write!(f, "NUMBER({},{})", precision.unwrap_or(38), scale.unwrap_or(0))
            }
            Self::Float { precision } => write!(f, "FLOAT({precision})"),
            Self::BinaryFloat => f.write_str("BINARY_FLOAT"),
            Self::BinaryDouble => f.write_str("BINARY_DOUBLE"),
            Self::Text { kind: TextKind::Varchar, length, .. } => sized(f, "VARCHAR2", length),
            Self::Text { kind: TextKind::Char, length, .. } => sized(f, "CHAR", length),
            Self::Text { kind: TextKind::NVarchar, length, .. } => sized(f, "NVARCHAR2", length),
            Self::Text { kind: TextKind::NChar, length, .. } => sized(f, "NCHAR", length),
            Self::Text { kind: TextKind::RowId, .. } => f.write_str("ROWID"),
            Self::Raw { length } => sized(f, "RAW", length),
            Self::Date => f.write_str("DATE"),
            Self::Timestamp { precision } => write!(f, "TIMESTAMP({precision})"),
            Self::TimestampTz { precision } => write!(f, "TIMESTAMP({precision}) WITH TIME ZONE"),
            Self::TimestampLtz { precision } => write!(f, "TIMESTAMP({precision}) WITH LOCAL TIME ZONE"),
            Self::IntervalYearMonth => f.write_str("INTERVAL YEAR TO MONTH"),
            Self::IntervalDaySecond { precision } => write!(f, "INTERVAL DAY TO SECOND({precision})"),
            Self::Lob(kind) => f.write_str(match kind {
                LobKind::Blob => "BLOB",
                LobKind::Clob => "CLOB",
                LobKind::NClob => "NCLOB",
                LobKind::Xml => "XMLTYPE",
                LobKind::Long => "LONG",
                LobKind::LongRaw => "LONG RAW",
            }),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Int32 => f.write_str("INT32"),
            Self::Int64 => f.write_str("INT64"),
            Self::Record(fields) => {
                let fields: Vec<_> = fields.iter().map(|field| format!("{} {}", field.name, field.data_type)).collect();
                write!(f, "RECORD({})", fields.join(", "))
            }
            Self::Unsupported(name) => f.write_str(name),
        }
    }
}
