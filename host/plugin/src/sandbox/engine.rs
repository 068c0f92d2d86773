//! What all guests of the process share: engines, their clock, and the runtime that calls wait on.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use wasmtime::{Config, Engine, WasmBacktraceDetails};

/// How often a busy guest is made to yield, so that its time limit can end it.
const TICK: Duration = Duration::from_millis(20);
/// Host calls run on the guest's stack, beyond its own limit.
const HOST_STACK: usize = 2 << 20;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(2).thread_name("plugin-io").enable_all().build();
    runtime.expect("the process can start threads")
});

/// The stack limit is a setting of the engine, so there is one for each limit in use.
pub(super) fn engine(stack: usize) -> wasmtime::Result<Engine> {
    static ENGINES: Mutex<BTreeMap<usize, Engine>> = Mutex::new(BTreeMap::new());
    let mut engines = ENGINES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(engine) = engines.get(&stack) {
        return Ok(engine.clone());
    }
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(stack).async_stack_size(stack + HOST_STACK);
    config.wasm_backtrace_details(WasmBacktraceDetails::Enable);
    let engine = Engine::new(&config)?;

    let ticked = engine.clone();
    std::thread::Builder::new().name("plugin-clock".into()).spawn(move || {
        loop {
            std::thread::sleep(TICK);
            ticked.increment_epoch();
        }
    })?;
    engines.insert(stack, engine.clone());
    Ok(engine)
}
