//! The data model that orefine's stages share.
//!
//! A source's committed changes are gathered into [`Batch`]es, one columnar [`Block`] for each version of a
//! [`Table`]. Plugins rewrite a batch, and a [`Sink`] stores it together with its [`Mark`].
//! This crate depends on no other in the workspace.

mod backoff;
mod batch;
mod bulk_change;
mod column;
mod disk_map;
mod error;
mod glob;
mod internal_tables;
mod lob;
mod mark;
pub mod metrics;
mod namespace;
pub mod number;
mod position;
mod protected;
mod qualified;
mod redo_row;
mod reselect;
mod row_key;
pub mod scan;
mod seal;
pub mod settings;
mod source_names;
mod stage;
mod state;
mod table;
pub mod time;
mod value;

pub use backoff::{Backoff, Wait};
pub use batch::{
    Batch, Block, Boundaries, Boundary, Change, CommitOrder, DeadLetter, Event, ImageOrigins, Op, Routing, Side,
    StaleKeys, Transaction,
};
pub use bulk_change::{BulkChange, BulkKind};
pub use column::ColumnData;
pub use disk_map::{DiskMap, DiskView};
pub use error::{Code, Error, Result};
pub use lob::{Lob, LobReader, LobStorage, Spool, SpoolWriter};
pub use mark::{Bookmark, LogNumber, Mark, Position, Sent};
pub use namespace::{Namespace, OnOffsets};
pub use position::{RedoAddress, RedoId, RowId, Scn, TransactionId, Xid};
pub use protected::{Protected, Protection};
pub use qualified::QualifiedPattern;
pub use redo_row::{RedoRow, operation};
pub use reselect::{IncompleteRow, Reselect, TableReader, Unavailable};
pub use row_key::{DroppedRows, KeyValue, RowKey};
pub use seal::{Seal, SealFault, StateKeys, random_bytes};
pub use source_names::SourceNames;
pub use stage::{
    CatalogColumn, CatalogConstraint, CatalogIndex, CharacterSets, ConstraintKind, Database, DatabaseIdentity,
    ObjectId, OpenTransaction, Progress, Signal, Sink, SnapshotChunk, Stop, TableDefinition,
};
pub use state::{COLUMN_DEFAULTS, StateEntry, StateRecord, StoredState, TakeEntry};
pub use table::{Column, ColumnDefault, ColumnId, DataType, LobKind, Table, TableId, TableName, TextKind};
pub use time::Moment;
pub use value::{Cell, State, Value};
