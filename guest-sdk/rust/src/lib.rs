//! Write orefine plugins in Rust.
//!
//! A plugin is a `cdylib` built for `wasm32-unknown-unknown`. It implements [`RowTransform`] to change rows,
//! [`LobTransform`] to change LOBs, or both, and names them in [`export!`]. Each has a `plan`, called once
//! for each version of a table, and a call for data.
//!
//! ```
//! use orefine_sdk::{Column, Plan, Result, Row, RowTransform, Text, Verdict};
//!
//! #[derive(serde::Deserialize)]
//! struct Config { column: String }
//!
//! struct Lowercase(Column<Text>);
//!
//! impl RowTransform for Lowercase {
//!     type Config = Config;
//!
//!     fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
//!         Ok(Self(table.rewrite(&config.column)?))
//!     }
//!
//!     fn row(&mut self, row: &mut Row) -> Result<Verdict> {
//!         row.map(self.0, str::to_lowercase); // before image, after image and key alike
//!         Ok(Verdict::Keep)
//!     }
//! }
//! orefine_sdk::export!(rows = Lowercase);
//! # fn main() -> Result<()> {
//! # use orefine_sdk::testing::{self, Table, json};
//! # let table = Table::new("SHOP.PEOPLE").column("EMAIL", "text");
//! # let changes = json!([{"op": "c", "after": {"EMAIL": "Ann@Example.com"}}]);
//! # let changes = testing::rows::<Lowercase>(json!({"column": "EMAIL"}), &table, changes)?;
//! # assert_eq!(changes[0]["after"]["EMAIL"], "ann@example.com");
//! # Ok(())
//! # }
//! ```
//!
//! | For | See |
//! |---|---|
//! | Reading and writing cells | [`Plan`], [`Row`], [`Cell`], and the kinds [`Text`], [`Number`], [`Time`], [`Any`] and others |
//! | Many changes at once | [`Batch`] |
//! | Remembering rows | [`state`] |
//! | Further tables | [`Plan::add_output`], [`Row::emit`] |
//! | Streams | [`LobPlan`], [`LobValue`], [`Lob`], [`LobWriter`] |
//! | Exact values | [`Decimal`], [`Moment`] |
//! | The outside world | [`store`], [`http`], [`log`], [`now`], [`random`] |
//! | Failing | [`Error`], [`bail!`]. A panic is reported with its message and place |
//! | `cargo test` | [`testing`] |

#![warn(missing_docs)]

#[doc(hidden)]
pub mod bindings;
mod cells;
mod column;
mod content;
mod data_type;
mod decimal;
mod error;
#[cfg(target_family = "wasm")]
#[doc(hidden)]
pub mod export;
mod host;
pub mod http;
mod iso;
mod kind;
mod lobs;
mod moment;
mod operation;
mod rows;
mod startup;
pub mod state;
pub mod store;
mod system;
mod table;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod value;

pub use {jiff, log};

pub use crate::column::Column;
pub use crate::content::{Lob, LobReader, LobWriter};
pub use crate::data_type::DataType;
pub use crate::decimal::Decimal;
pub use crate::error::{Error, Result};
pub use crate::kind::{Any, Boolean, Float, Int, Interval, Kind, Number, Raw, Text, Time, ToCell};
pub use crate::lobs::{Field, LobPlan, LobTransform, LobValue, Outcome, Record};
pub use crate::moment::Moment;
pub use crate::operation::Operation;
pub use crate::rows::{
    Batch, Form, Header, Image, Output, OutputField, OutputImage, OutputRow, Plan, Row, RowTransform, Target, Verdict,
};
pub use crate::startup::{Manifest, NoConfig, Setup};
pub use crate::system::{now, random};
pub use crate::table::{ColumnId, ColumnInfo, ColumnRef, Table, TableName, WatchedTable};
pub use crate::value::{Cell, Value};

/// Makes the crate a plugin: `export!(rows = A)`, `export!(lobs = B)` or `export!(rows = A, lobs = B)`.
///
/// With both, each reads the whole config, and the row transform plans on what the LOB transform puts out.
#[macro_export]
macro_rules! export {
    (rows = $rows:ty $(,)?) => {
        $crate::export!(@part rows, export_rows, Rows, RowTransform, $rows);
        $crate::export!(@lifecycle $crate::export::Rows<$rows>);
    };
    (lobs = $lobs:ty $(,)?) => {
        $crate::export!(@part lobs, export_lobs, Lobs, LobTransform, $lobs);
        $crate::export!(@lifecycle $crate::export::Lobs<$lobs>);
    };
    (rows = $rows:ty, lobs = $lobs:ty $(,)?) => {
        $crate::export!(@part rows, export_rows, Rows, RowTransform, $rows);
        $crate::export!(@part lobs, export_lobs, Lobs, LobTransform, $lobs);
        $crate::export!(@lifecycle ($crate::export::Rows<$rows>, $crate::export::Lobs<$lobs>));
    };
    (@part $world:ident, $export:ident, $part:ident, $trait:ident, $transform:ty) => {
        #[cfg(target_family = "wasm")]
        const _: () = {
            type OrefineExport = $crate::export::$part<$transform>;
            $crate::bindings::$world::$export!(OrefineExport with_types_in $crate::bindings::$world);
        };
        // Elsewhere there is nothing to export, but the transform still counts as used.
        #[cfg(not(target_family = "wasm"))]
        const _: fn(&mut $crate::Manifest) = <$transform as $crate::$trait>::describe;
    };
    (@lifecycle $parts:ty) => {
        #[cfg(target_family = "wasm")]
        const _: () = {
            struct OrefinePackage;

            impl $crate::export::Package for OrefinePackage {
                const NAME: &str = env!("CARGO_PKG_NAME");
                const VERSION: &str = env!("CARGO_PKG_VERSION");
                const DESCRIPTION: &str = env!("CARGO_PKG_DESCRIPTION");
            }

            type OrefineExport = $crate::export::Lifecycle<OrefinePackage, $parts>;
            $crate::bindings::lifecycle::export_lifecycle!(OrefineExport with_types_in $crate::bindings::lifecycle);
        };
    };
}
