//! What the pipeline asks of a source, and what it tells it.

use std::sync::{Arc, Mutex, PoisonError};

use crossbeam_channel::Receiver;
use orefine_model::{Mark, Result, Signal, Stop, StoredState};

use crate::Outlet;

/// Where committed changes come from.
pub trait Source: Send {
    /// The name that records give for their origin.
    fn database_name(&self) -> &str;

    /// Takes up the stored position and defines the captured tables. It reads no change: what it returns does.
    fn start<'a>(&'a mut self, state: &'a StoredState, outlet: &mut Outlet) -> Result<Run<'a>>;
}

/// Writes changes from the stored position on, until they end or a stop is requested. It retries transient faults
/// itself, and never writes a change twice. However it ends, it leaves the outlet with a position that is safe to store.
pub type Run<'a> = Box<dyn FnOnce(&mut Outlet, &Link) -> Result<()> + 'a>;

/// What a running source hears from the rest of the pipeline.
pub struct Link {
    pub stop: Stop,
    pub signals: Receiver<Signal>,
    pub durable: Durable,
}

/// The newest mark that the sink has committed. A source may discard whatever it keeps from before that.
#[derive(Clone, Default)]
pub struct Durable(Arc<Mutex<Option<Mark>>>);

impl Durable {
    pub fn set(&self, mark: Mark) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(mark);
    }

    /// `None` until this run has committed one.
    pub fn get(&self) -> Option<Mark> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
