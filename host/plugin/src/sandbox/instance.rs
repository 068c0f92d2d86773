//! One running guest, and the calls into it.

use std::collections::HashMap;
use std::sync::Arc;

use orefine_model::Error;
use wasmtime::Store;
use wasmtime::component::Resource;

use super::bindings::exports::orefine::plugin::{lifecycle, lobs, rows};
use super::engine::RUNTIME;
use super::wit::types::Failure;
use super::{CallFault, CallSubject, Compiled, Environment, InstanceState};
use crate::imports::{ChangesCall, LobCall, Setup};
use crate::plan::{Interface, Plan, PlanDraft};
use crate::plugin::broken;
use crate::{Manifest, codes};

pub(crate) struct Instance {
    store: Store<InstanceState>,
    lifecycle: lifecycle::Guest,
    rows: Option<rows::Guest>,
    lobs: Option<lobs::Guest>,
    /// The serial of the plan that the guest holds under each id.
    plans: HashMap<(Interface, u32), u64>,
}

type Returned = wasmtime::Result<Result<(), Failure>>;

/// Takes the expected kind of subject back from a finished call.
macro_rules! returned {
    ($subject:expr, $kind:path) => {
        match $subject {
            $kind(subject) => subject,
            _ => unreachable!("a call keeps its subject"),
        }
    };
}

impl Instance {
    pub fn new(compiled: &Compiled, environment: Arc<Environment>) -> Result<Self, CallFault> {
        let limits = environment.limits.clone();
        let mut store = Store::new(compiled.linked.engine(), InstanceState::new(environment));
        store.limiter(|state| state);
        // Limit what one host call may copy. A guest can pass many lists that overlap in its memory, and each is copied
        // separately.
        store.set_hostcall_fuel(limits.memory.0.max(limits.output.0) as usize);
        store.epoch_deadline_async_yield_and_update(1);

        let mut started = None;
        let start = async |store: &mut Store<InstanceState>, _| {
            started = Some(compiled.linked.instantiate_async(store).await?);
            Ok(Ok(()))
        };
        call(&mut store, CallSubject::Nothing, failed, start).map_err(CallFault::in_preparation)?;
        let instance = started.expect("the call succeeded");

        let misfit = |error| Error::new(codes::UNLOADABLE, format!("an export does not fit the contract: {error:#}"));
        Ok(Self {
            lifecycle: compiled.lifecycle.load(&mut store, &instance).map_err(misfit)?,
            rows: compiled.rows.as_ref().map(|rows| rows.load(&mut store, &instance)).transpose().map_err(misfit)?,
            lobs: compiled.lobs.as_ref().map(|lobs| lobs.load(&mut store, &instance)).transpose().map_err(misfit)?,
            store,
            plans: HashMap::new(),
        })
    }

    pub fn has_seen_rows(&self) -> bool {
        self.store.data().voice.has_seen_rows()
    }

    pub fn describe(&mut self, compiled: &Compiled) -> Result<Manifest, CallFault> {
        let subject = CallSubject::Manifest(Box::new(compiled.facts.clone()));
        let subject = call(&mut self.store, subject, failed, async |store, handle| {
            self.lifecycle.call_describe(store, Resource::new_own(handle)).await.map(Ok)
        })?;
        Ok(*returned!(subject, CallSubject::Manifest))
    }

    pub fn configure(&mut self) -> Result<Setup, CallFault> {
        let refused = || Error::usage("the plugin refused its config");
        let subject = call(&mut self.store, CallSubject::Setup(Setup::default()), refused, async |store, handle| {
            self.lifecycle.call_configure(store, Resource::new_own(handle)).await
        });
        Ok(returned!(subject.map_err(CallFault::in_preparation)?, CallSubject::Setup))
    }

    pub fn plan(&mut self, blank: PlanDraft) -> Result<PlanDraft, CallFault> {
        let (interface, id) = (blank.interface, blank.input.id.0);
        self.plans.remove(&(interface, id));
        let refused = || Error::new(codes::NO_PLAN, "the plugin refused the table");
        let subject = call(&mut self.store, CallSubject::Plan(Box::new(blank)), refused, async |store, handle| {
            let table = Resource::new_own(handle);
            match interface {
                Interface::Rows => exported(&self.rows).call_plan(store, id, table, Resource::new_own(handle)).await,
                Interface::Lobs => exported(&self.lobs).call_plan(store, id, table, Resource::new_own(handle)).await,
            }
        });
        Ok(*returned!(subject.map_err(CallFault::in_preparation)?, CallSubject::Plan))
    }

    /// Has the guest make `plan` again, unless it holds it already.
    fn recall(&mut self, plan: &Plan) -> Result<u32, CallFault> {
        let key = (plan.draft.interface, plan.draft.input.id.0);
        if self.plans.get(&key) != Some(&plan.serial) {
            if self.plan(plan.draft.blank())? != plan.draft {
                return Err(broken("it made two different plans for the same table").into());
            }
            self.plans.insert(key, plan.serial);
        }
        self.store.data().voice.see_rows();
        Ok(key.1)
    }

    pub fn transform_rows(&mut self, changes: ChangesCall) -> Result<ChangesCall, CallFault> {
        let id = self.recall(&changes.slice.plan)?;
        let subject = call(&mut self.store, CallSubject::Changes(Box::new(changes)), failed, async |store, handle| {
            exported(&self.rows).call_transform(store, id, Resource::new_own(handle)).await
        });
        Ok(*returned!(subject.map_err(CallFault::in_data_call)?, CallSubject::Changes))
    }

    pub fn transform_lob(&mut self, value: LobCall) -> Result<LobCall, CallFault> {
        let (id, column) = (self.recall(&value.slice.plan)?, value.node as u32);
        let subject = call(&mut self.store, CallSubject::Lob(Box::new(value)), failed, async |store, handle| {
            exported(&self.lobs).call_transform(store, id, column, Resource::new_own(handle)).await
        });
        Ok(*returned!(subject.map_err(CallFault::in_data_call)?, CallSubject::Lob))
    }
}

fn exported<T>(interface: &Option<T>) -> &T {
    interface.as_ref().expect("only exported interfaces are planned")
}

fn failed() -> Error {
    Error::new(codes::FAILED, "the plugin failed")
}

/// Runs one export within the time limit. Dropping its future ends the guest wherever it is:
/// computing, asleep in WASI, or waiting for a service.
fn call(
    store: &mut Store<InstanceState>,
    subject: CallSubject,
    refusal: fn() -> Error,
    export: impl AsyncFnOnce(&mut Store<InstanceState>, u32) -> Returned,
) -> Result<CallSubject, CallFault> {
    let handle = store.data_mut().begin(subject);
    let deadline = store.data().call.deadline.into();
    store.set_epoch_deadline(1);
    let outcome = RUNTIME.block_on(async { tokio::time::timeout_at(deadline, export(store, handle)).await });

    let call = store.data_mut().end();
    let state = store.data();
    let fault = match (outcome, &call.panic) {
        (Err(_), _) => CallFault::timed_out(state, &call),
        (Ok(Err(trap)), _) => CallFault::trapped(&trap, state, &call),
        (_, Some((message, place))) => CallFault::panicked(message, place, state),
        (Ok(Ok(Err(failure))), _) => CallFault::returned(failure, state, refusal),
        (Ok(Ok(Ok(()))), _) => return Ok(call.subject),
    };
    Err(fault.attribute_to_outage(state, &call))
}
