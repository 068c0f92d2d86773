//! What all guests of the process share: engines, their clock, and the runtime that calls wait on.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use orefine_model::Error;
use rustix::process::{Resource, getrlimit};
use tokio::runtime::{Builder, Runtime};
use wasmtime::{Config, Engine, WasmBacktraceDetails};

use crate::codes;

/// How often a busy guest is made to yield, so that its time limit can end it.
const TICK: Duration = Duration::from_millis(20);
/// Host calls run on the guest's stack, beyond its own limit.
const HOST_STACK: usize = 2 << 20;
/// Where address space is limited, a memory has this much room to grow before it is moved.
const SCARCE_HEADROOM: u64 = 16 << 20;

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
    // By default each memory reserves over 4 GiB of addresses, which saves checking its bounds.
    if getrlimit(Resource::As).current.is_some() {
        config.memory_reservation(0).memory_reservation_for_growth(SCARCE_HEADROOM).memory_guard_size(64 << 10);
    }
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

/// If a system call failed, such as one that maps memory, the error to report. No plugin or change is to blame for it.
pub(super) fn refusal_of_system(error: &wasmtime::Error) -> Option<Error> {
    let cause = error.root_cause();
    let is_of_system = cause.is::<rustix::io::Errno>()
        || cause.downcast_ref::<std::io::Error>().is_some_and(|cause| cause.raw_os_error().is_some())
        || error.is::<wasmtime::OutOfMemory>();
    is_of_system.then(|| {
        Error::new(codes::SANDBOX_UNAVAILABLE, format!("the system refused the sandbox what it needs: {error:#}"))
            .with_remedy("give the process more memory, or raise its limits: `ulimit -v`, or systemd's LimitAS")
    })
}
