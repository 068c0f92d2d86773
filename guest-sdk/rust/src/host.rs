//! The host: the engine in WebAssembly, and elsewhere the stand-in of [`crate::testing`], which has
//! the same methods. So all other code runs unchanged under `cargo test`.

use crate::bindings::orefine::plugin as wit;
#[cfg(not(target_family = "wasm"))]
pub use crate::testing::host::*;

pub use wit::http::{Header, Request, Response};
pub use wit::row_host::{FlowForm, FlowTarget, StateEntry, StateKey};
pub use wit::schema::{Column, TableName, WatchedTable};
pub use wit::system::Level;
pub use wit::types::{Cells, DataType, Failure, Heap, NumberType, Operation, Times, Values};
#[cfg(target_family = "wasm")]
pub use wit::{
    content::{Lob, LobWriter},
    http::send,
    lob_host::{LobPlan, LobValue},
    row_host::{Changes, RowPlan},
    schema::Table,
    startup::{Manifest, Setup},
    store::put,
    system::{log, now, random, report_panic},
};
