//! From a file's bytes to code that is linked and known to fit the contract.

use std::path::Path;

use orefine_model::settings::Size;
use orefine_model::{Error, Result};
use ring::digest::{SHA256, digest};
use wasmtime::Engine;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};

use super::bindings::RowAndLobPlugin;
use super::bindings::exports::orefine::plugin::{lifecycle, lobs, rows};
use super::{InstanceState, cache, engine, footprint};
use crate::{Manifest, PluginConfig, codes};

const PACKAGE: &str = "orefine:plugin/";
/// A plugin with an interpreter in it is larger than this.
const SLOW_TO_COMPILE: usize = 4 << 20;
const REBUILD: &str = "build it with `orefine plugin build`, on the SDK of this release";

pub(crate) struct Compiled {
    pub(super) linked: InstancePre<InstanceState>,
    pub(super) lifecycle: lifecycle::GuestIndices,
    pub(super) rows: Option<rows::GuestIndices>,
    pub(super) lobs: Option<lobs::GuestIndices>,
    /// What is known without running it.
    pub(super) facts: Manifest,
}

impl Compiled {
    pub fn load(config: &PluginConfig, cache: Option<&Path>) -> Result<Self> {
        let bytes = config.file.read()?;
        let sha256 = const_hex::encode(digest(&SHA256, &bytes));
        if config.sha256.as_ref().is_some_and(|pinned| !pinned.trim().eq_ignore_ascii_case(&sha256)) {
            return Err(Error::new(codes::NOT_THE_PINNED_FILE, format!("{} is not the pinned file", config.file))
                .with_remedy(format!("restore the file or, if you trust this one, set sha256 = \"{sha256}\"")));
        }
        footprint::check(&bytes, config.limits.memory)?;
        let load = || {
            let engine = engine::engine(config.limits.stack.0 as usize)?;
            let component = cache::get_or_compile(cache, &engine, &sha256, || compile(&engine, &bytes))?;
            Self::link(&engine, &component, sha256.clone())
        };
        load().map_err(|error| {
            let cause = format!("{} cannot be loaded: {error:#}", config.file);
            engine::refusal_of_system(&error)
                .unwrap_or_else(|| Error::new(codes::UNLOADABLE, cause).with_remedy(REBUILD))
        })
    }

    fn link(engine: &Engine, component: &Component, sha256: String) -> wasmtime::Result<Self> {
        let component_type = component.component_type();
        let version_of = |interface: &str| {
            let prefix = format!("{PACKAGE}{interface}@");
            component_type.exports(engine).find_map(|(name, _)| name.strip_prefix(&prefix).map(str::to_owned))
        };
        let Some(contract) = version_of("lifecycle") else {
            wasmtime::bail!("it does not export {PACKAGE}lifecycle, so it is not an orefine plugin");
        };
        if !contract.starts_with("1.") || contract.contains('-') {
            wasmtime::bail!("it was built for version {contract} of the contract, and this release has 1.1.0");
        }
        let facts = Manifest {
            has_rows: version_of("rows").is_some(),
            has_lobs: version_of("lobs").is_some(),
            uses_wasi: component_type.imports(engine).any(|(name, _)| name.starts_with("wasi:")),
            contract,
            sha256,
            ..Manifest::default()
        };
        if !facts.has_rows && !facts.has_lobs {
            wasmtime::bail!("it exports neither {PACKAGE}rows nor {PACKAGE}lobs");
        }

        let mut linker = Linker::new(engine);
        RowAndLobPlugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        if facts.uses_wasi {
            wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        }
        let linked = linker.instantiate_pre(component).map_err(|error| {
            error.context(format!("it was built for contract {}, and needs what this host lacks", facts.contract))
        })?;
        Ok(Self {
            lifecycle: lifecycle::GuestIndices::new(&linked)?,
            rows: facts.has_rows.then(|| rows::GuestIndices::new(&linked)).transpose()?,
            lobs: facts.has_lobs.then(|| lobs::GuestIndices::new(&linked)).transpose()?,
            linked,
            facts,
        })
    }
}

/// A core module carries its WIT in a custom section, from which it is wrapped as a component.
fn compile(engine: &Engine, bytes: &[u8]) -> wasmtime::Result<Component> {
    if bytes.len() > SLOW_TO_COMPILE {
        tracing::info!("compiling a plugin of {} for this machine, which takes some seconds", Size(bytes.len() as u64));
    }
    if wasmparser::Parser::is_component(bytes) {
        return Component::from_binary(engine, bytes);
    }
    if !wasmparser::Parser::is_core_wasm(bytes) {
        wasmtime::bail!("it is not WebAssembly");
    }
    // The encoder panics on a file that is cut short.
    wasmtime::Module::validate(engine, bytes)?;
    let wrapped = wit_component::ComponentEncoder::default().validate(true).module(bytes);
    let wrapped = wrapped.and_then(|mut encoder| encoder.encode());
    Component::from_binary(engine, &wrapped.map_err(|error| wasmtime::format_err!("{error:#}"))?)
}
