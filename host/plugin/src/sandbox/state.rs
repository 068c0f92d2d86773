//! The host's data for one plugin instance, and for the call that it is running.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use orefine_model::settings::Pattern;
use orefine_model::{Error, Result, Spool};
use wasmtime::ResourceLimiter;
use wasmtime::component::Resource;

use super::engine::refusal_of_system;
use super::footprint::MOST_INSTANCES;
use super::log::{GuestLog, GuestLogHandle};
use super::wasi::Wasi;
use crate::grants::{GrantedStore, Http};
use crate::imports::{ChangesCall, LobCall, LobResource, Setup};
use crate::plan::PlanDraft;
use crate::plugin::broken;
use crate::{ChainOptions, Limits, Manifest, PluginConfig, PluginFile, codes};

/// What one plugin's instances may use.
pub(crate) struct Environment {
    pub name: String,
    pub limits: Limits,
    /// A bundled plugin's failures quote no value, so they can be shown.
    pub is_bundled: bool,
    pub settings: String,
    pub readable: Option<Vec<Pattern>>,
    pub spool: Option<Arc<dyn Spool>>,
    pub store: Option<GrantedStore>,
    pub http: Http,
    log: Arc<GuestLog>,
}

impl Environment {
    pub fn without_rights(name: &str, config: &PluginConfig) -> Self {
        Self {
            name: name.to_owned(),
            limits: config.limits.clone(),
            is_bundled: false,
            settings: String::new(),
            readable: None,
            spool: None,
            store: None,
            http: Http::default(),
            log: Arc::new(GuestLog::new(name, false, config.limits.log_rate)),
        }
    }

    pub fn new(name: &str, config: &PluginConfig, options: &ChainOptions) -> Result<Self> {
        let shows_all = config.show_messages || options.show_guest_messages;
        Ok(Self {
            name: name.to_owned(),
            limits: config.limits.clone(),
            is_bundled: matches!(config.file, PluginFile::Bundled(_)),
            settings: config.config.to_json(),
            readable: config.columns.clone(),
            spool: Some(options.spool.clone()),
            store: GrantedStore::open(&config.grants, options.discard_store_writes)?,
            http: Http::new(&config.grants.http, options.canned_http.clone())?,
            log: Arc::new(GuestLog::new(name, shows_all, config.limits.log_rate)),
        })
    }
}

pub(crate) struct InstanceState {
    pub environment: Arc<Environment>,
    pub voice: GuestLogHandle,
    pub call: GuestCall,
    pub(super) wasi: Wasi,
    memory: usize,
    last_handle: u32,
}

/// The thing behind the handle that an export was given.
#[derive(Default)]
pub(crate) enum CallSubject {
    #[default]
    Nothing,
    Manifest(Box<Manifest>),
    Setup(Setup),
    Plan(Box<PlanDraft>),
    Changes(Box<ChangesCall>),
    Lob(Box<LobCall>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Service {
    Store,
    Http,
}

/// All of it is dropped when the export returns, whatever handles the guest has kept.
pub(crate) struct GuestCall {
    pub handle: u32,
    pub subject: CallSubject,
    pub contents: BTreeMap<u32, LobResource>,
    pub open_writers: usize,
    pub deadline: Instant,
    /// The service that the call is waiting for. A timeout meanwhile is the service's fault, not the plugin's.
    pub waiting_on: Option<Service>,
    /// Why the last request got no answer.
    pub unanswered: Option<String>,
    /// Who refused the credentials of the last request, and with what status.
    pub unauthorized: Option<String>,
    /// The host of the last request, and what it answered.
    pub last_exchange: Option<String>,
    /// The message and source location of the guest's panic.
    pub panic: Option<(String, String)>,
    pub output: u64,
    pub lob_output: u64,
}

impl GuestCall {
    fn new(handle: u32, subject: CallSubject, limits: &Limits) -> Self {
        Self {
            handle,
            subject,
            contents: BTreeMap::new(),
            open_writers: 0,
            deadline: Instant::now() + limits.time.0,
            waiting_on: None,
            unanswered: None,
            unauthorized: None,
            last_exchange: None,
            panic: None,
            output: 0,
            lob_output: 0,
        }
    }
}

impl InstanceState {
    pub fn new(environment: Arc<Environment>) -> Self {
        let voice = GuestLogHandle::new(environment.log.clone());
        let call = GuestCall::new(0, CallSubject::Nothing, &environment.limits);
        Self { wasi: Wasi::new(&voice), environment, voice, call, memory: 0, last_handle: 0 }
    }

    /// Numbers are not reused, so that a handle kept from an earlier call finds nothing.
    pub fn new_handle(&mut self) -> u32 {
        self.last_handle = self.last_handle.wrapping_add(1);
        self.last_handle
    }

    pub(super) fn begin(&mut self, subject: CallSubject) -> u32 {
        self.call = GuestCall::new(self.new_handle(), subject, &self.environment.limits);
        self.call.handle
    }

    pub(super) fn end(&mut self) -> GuestCall {
        let idle = GuestCall::new(0, CallSubject::Nothing, &self.environment.limits);
        std::mem::replace(&mut self.call, idle)
    }

    /// The subject behind `handle`, if `pick` finds it to be of the right kind.
    pub fn subject<R: 'static, T>(
        &mut self,
        handle: &Resource<R>,
        pick: impl FnOnce(&mut CallSubject) -> Option<&mut T>,
    ) -> Result<&mut T> {
        let is_current = handle.rep() == self.call.handle;
        pick(&mut self.call.subject).filter(|_| is_current).ok_or_else(stale_handle)
    }

    /// Counts host memory that the call has filled.
    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.call.output += bytes as u64;
        let limit = self.environment.limits.output;
        if self.call.output > limit.0 { Err(over_limit("put out more than", limit, "output")) } else { Ok(()) }
    }

    pub fn charge_lob(&mut self, bytes: usize) -> Result<()> {
        self.call.lob_output += bytes as u64;
        let limit = self.environment.limits.lob_output;
        if self.call.lob_output > limit.0 { Err(over_limit("wrote LOBs of over", limit, "lob_output")) } else { Ok(()) }
    }

    /// For host work that is too long to wait for the guest's next yield.
    pub fn check_time(&self) -> Result<()> {
        if Instant::now() > self.call.deadline { Err(self.out_of_time()) } else { Ok(()) }
    }

    pub(super) fn out_of_time(&self) -> Error {
        over_limit("ran for more than", self.environment.limits.time, "time")
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory = self.memory.saturating_add(bytes);
        let limit = self.environment.limits.memory;
        if self.memory as u64 > limit.0 {
            return Err(over_limit("needed more memory than", limit, "memory").into());
        }
        Ok(true)
    }
}

pub(crate) fn stale_handle() -> Error {
    broken("it used a handle after its call had returned, or a writer after finishing it")
}

pub(super) fn over_limit(did: &str, limit: impl Display, key: &str) -> Error {
    Error::new(codes::OVER_LIMIT, format!("the plugin {did} {limit}"))
        .with_remedy(format!("if that is not a bug in the plugin, raise `limits.{key}` in its [[plugin]]"))
}

/// Counts all memories and tables together; wasmtime's own limiter bounds each alone.
impl ResourceLimiter for InstanceState {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let granted = self.grow(desired.saturating_sub(current))?;
        if maximum.is_some_and(|maximum| desired > maximum) {
            self.memory -= desired.saturating_sub(current);
            return Ok(false);
        }
        Ok(granted)
    }

    /// Report this as the host's failure. Otherwise the guest would take it for its own memory limit, and blame the
    /// change.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        refusal_of_system(&error).map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    /// Each memory reserves gigabytes of address space, however small it is.
    fn memories(&self) -> usize {
        16
    }

    fn instances(&self) -> usize {
        MOST_INSTANCES
    }
}
