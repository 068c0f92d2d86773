//! Runs a plugin under plain `cargo test`, against a stand-in for the engine.
//!
//! Changes go in and come out as JSON, much as `orefine replay` prints them:
//!
//! - `op` is `c`, `u`, `d`, `t` or `r`, with `before` and `after` as it needs them.
//! - A cell is the [text](crate::Value::to_text) of its value; integers, floats and booleans are JSON's
//!   own, and a record is an object. NULL is `null`, and a cell that is not in redo is left out.
//! - Going in, a change may have `scn`, `commit_scn`, `time`, `commit_time`, `xid`, `user` and `unknown_write`.
//!   Coming out, it has `topic` and `headers` if the plugin set them, `need_values` if it asked for those, and
//!   `table` if it is of an output table.
//!
//! [`Stream`] tests a plugin that keeps state.
//!
//! The stand-in has no sandbox and makes few of the engine's checks. `orefine plugin test` has all of them.

pub(crate) mod host;
mod scene;
mod stream;
mod table;

pub use serde_json::{Value as Json, json};

use self::host::SERVICES;
use self::scene::Scene;
pub use self::stream::Stream;
pub use self::table::Table;
use crate::http::{Request, Response};
use crate::lobs::PlannedLobs;
use crate::{LobTransform, Manifest, Result, RowTransform, Setup};

/// Starts a row transform with `config`, plans `table`, and passes it an array of `changes` as one batch.
pub fn rows<T: RowTransform>(config: Json, table: &Table, changes: Json) -> Result<Json> {
    Stream::<T>::start(config, &[table])?.send(table, changes)
}

/// Starts a LOB transform with `config`, plans `table`, and passes it each LOB of an array of `changes`.
pub fn lobs<T: LobTransform>(config: Json, table: &Table, changes: Json) -> Result<Json> {
    let (config, _) = start(&config, T::describe, T::start)?;
    let scene = Scene::shared(table, &changes)?;
    let mut planned = PlannedLobs::<T>::plan(
        &config,
        host::Table::among(0, std::slice::from_ref(table), &[]),
        host::LobPlan(scene.clone()),
    )?;
    for value in host::LobValue::all(&scene) {
        planned.transform(value.column as u32, value)?;
    }
    scene.borrow().to_json()
}

/// Also gives the patterns of the tables that the plugin watches.
fn start<C: serde::de::DeserializeOwned>(
    config: &Json,
    describe: fn(&mut Manifest),
    start: fn(&C, &mut Setup) -> Result<()>,
) -> Result<(C, Vec<String>)> {
    let mut manifest = Manifest(host::Manifest::default());
    describe(&mut manifest);
    manifest.0.check(config)?;
    let watches = std::rc::Rc::default();
    let config =
        Setup::new(host::Setup { config: config.to_string(), watches: std::rc::Rc::clone(&watches) }).start(start)?;
    Ok((config, watches.take()))
}

/// Answers this thread's HTTP requests from now on.
pub fn serve(server: impl FnMut(Request) -> Result<Response> + 'static) {
    SERVICES.with_borrow_mut(|services| services.server = Some(Box::new(server)));
}

/// What a plugin has put in the store. Its URL is `store://` and its name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Object {
    /// The name within the grant.
    pub name: String,
    /// The content.
    pub content: Vec<u8>,
    /// The content type, if the plugin gave one.
    pub content_type: Option<String>,
}

/// All that this thread's plugins have stored, in order.
pub fn stored() -> Vec<Object> {
    SERVICES.with_borrow(|services| services.objects.clone())
}

/// Binary content as a cell.
pub fn hex(content: impl AsRef<[u8]>) -> Json {
    const_hex::encode(content).into()
}

/// The binary content of a cell.
///
/// # Panics
///
/// If the cell is not hex.
#[track_caller]
pub fn bytes(cell: &Json) -> Vec<u8> {
    const_hex::decode(cell.as_str().expect("the cell holds a value")).expect("the cell is hex")
}
