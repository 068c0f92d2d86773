//! Compiles guests, and runs them within their limits.

mod cache;
mod compiled;
mod engine;
mod fault;
mod footprint;
mod instance;
mod log;
mod state;
mod wasi;
mod worker;

pub(crate) use cache::default_cache;
pub(crate) use compiled::Compiled;
pub(crate) use engine::RUNTIME;
pub(crate) use fault::CallFault;
pub(crate) use instance::Instance;
pub(crate) use log::printable;
pub(crate) use state::{CallSubject, Environment, GuestCall, InstanceState, Service, stale_handle};
pub(crate) use worker::PluginWorker;

/// The only place where the WIT becomes Rust.
pub(crate) mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "row-and-lob-plugin",
        imports: {
            "orefine:plugin/store.put": async | trappable,
            "orefine:plugin/http.send": async | trappable,
            default: trappable,
        },
        exports: { default: async },
    });
}

pub(crate) use bindings::orefine::plugin as wit;
