//! Keeps one instance of a plugin alive: rebuilds it after a trap, and retries transient faults.

use std::sync::Arc;

use orefine_model::{Backoff, Stop};

use super::{CallFault, Compiled, Environment, Instance};
use crate::imports::Setup;
use crate::plan::PlanDraft;

pub(crate) struct PluginWorker {
    compiled: Arc<Compiled>,
    environment: Arc<Environment>,
    /// Ends the retrying of a transient fault. Without it, the worker does not retry.
    pub stop: Option<Stop>,
    instance: Option<Instance>,
    setup: Setup,
}

impl PluginWorker {
    pub fn new(compiled: Arc<Compiled>, environment: Arc<Environment>, stop: Option<Stop>) -> Self {
        Self { compiled, environment, stop, instance: None, setup: Setup::default() }
    }

    /// Starts the instance, and returns what it declared on reading its config.
    pub fn setup(&mut self) -> Result<Setup, CallFault> {
        self.attempt(false, |_| Ok(()))?;
        Ok(self.setup.clone())
    }

    pub fn plan(&mut self, blank: &PlanDraft) -> Result<PlanDraft, CallFault> {
        self.attempt(false, |instance| instance.plan(blank.clone()))
    }

    /// Repeats `work` until it succeeds or fails for certain. If the caller `can_narrow`, which means retry with fewer
    /// changes, a fault that this might fix is returned at once.
    pub fn attempt<T>(
        &mut self,
        can_narrow: bool,
        mut work: impl FnMut(&mut Instance) -> Result<T, CallFault>,
    ) -> Result<T, CallFault> {
        let mut backoff = Backoff::new(self.environment.limits.retry_for.0);
        loop {
            let was_used = self.instance.as_ref().is_some_and(Instance::has_seen_rows);
            let fault = match self.instance().and_then(&mut work) {
                Ok(done) => return Ok(done),
                Err(fault) => fault,
            };
            // A used instance may have leaked memory or gone wrong on earlier rows, and its
            // messages are withheld. So only a fresh one can blame a change, or refuse a table.
            let is_unsure = was_used && (fault.is_trap || !(fault.narrows || fault.error.is_transient()));
            if fault.is_trap || is_unsure {
                self.instance = None;
            }
            if can_narrow && fault.narrows {
                return Err(fault);
            } else if let Some(stop) = self.stop.as_ref().filter(|_| fault.error.is_transient()) {
                backoff.pause_reporting(fault.to_error(), fault.error.cause(), stop)?;
            } else if !is_unsure {
                return Err(fault);
            }
        }
    }

    fn instance(&mut self) -> Result<&mut Instance, CallFault> {
        let instance = match self.instance.take() {
            Some(instance) => instance,
            None => {
                let mut instance = Instance::new(&self.compiled, self.environment.clone())?;
                self.setup = instance.configure()?;
                instance
            }
        };
        Ok(self.instance.insert(instance))
    }
}
