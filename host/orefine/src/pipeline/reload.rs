//! Reloads of the plugins: one thread compiles, and the plugin stage checks and switches between its batches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select};
use orefine_model::{Error, Event, Result};
use orefine_plugin::{Candidate, Chain};
use orefine_sink::SinkContext;
use serde::{Deserialize, Serialize};

use super::Controls;
use crate::config::Config;

/// `orefine reload` reads an outcome within seconds, and every report carries it until then.
const OUTCOME_KEPT: Duration = Duration::from_secs(30);

/// The top-level keys of the config that a reload applies.
const RELOADED_KEYS: [&str; 2] = ["plugin", "acknowledge"];

/// SIGHUP has no caller who waits for the outcome.
type ReloadRequest = Option<ReloadCaller>;

#[derive(Clone, Serialize, Deserialize)]
pub struct ReloadCaller {
    pub id: String,
    /// The caller's copy of the config, which may be on another machine.
    pub digests: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReloadOutcome {
    pub id: String,
    /// The cause and the remedy, unless the new plugins run.
    pub refusal: Option<(String, Option<String>)>,
    /// The other keys of the caller's config that differ from what the pipeline started with.
    pub unapplied: Vec<String>,
}

/// Takes requests for a reload, and tells what came of them.
pub struct Reloads {
    requests: (Sender<ReloadRequest>, Receiver<ReloadRequest>),
    outcomes: Mutex<Vec<(Instant, ReloadOutcome)>>,
    builds: Mutex<Vec<String>>,
}

impl Default for Reloads {
    fn default() -> Self {
        Self { requests: crossbeam_channel::unbounded(), outcomes: Mutex::default(), builds: Mutex::default() }
    }
}

impl Reloads {
    pub fn request(&self, request: ReloadRequest) {
        tracing::info!("the plugins will be reloaded at a transaction boundary, once the new ones are compiled");
        let _ = self.requests.0.send(request);
    }

    pub fn outcomes(&self) -> Vec<ReloadOutcome> {
        let mut outcomes = self.outcomes.lock().unwrap_or_else(PoisonError::into_inner);
        outcomes.retain(|(time, _)| time.elapsed() < OUTCOME_KEPT);
        outcomes.iter().map(|(_, outcome)| outcome.clone()).collect()
    }

    /// The name, version and hash of each running plugin.
    pub fn builds(&self) -> Vec<String> {
        self.builds.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn note_builds(&self, chain: &Chain) {
        *self.builds.lock().unwrap_or_else(PoisonError::into_inner) = chain.builds();
    }
}

/// The plugin stage's part.
pub(super) struct Reloader<'a> {
    loaded: Receiver<(ReloadRequest, Result<Candidate>)>,
    /// The request whose plugins wait for a transaction to end.
    offered: Option<ReloadRequest>,
    config: &'a Config,
    context: SinkContext,
    reloads: &'a Reloads,
    /// The compiling thread ends when this is dropped.
    _alive: Sender<()>,
}

impl<'a> Reloader<'a> {
    /// Also returns the work of the compiling thread.
    pub fn new(
        chain: &Chain,
        config: &'a Config,
        context: SinkContext,
        controls: &'a Controls,
    ) -> (Self, impl FnOnce() -> Result<()> + Send + use<'a>) {
        let ((hand_over, loaded), (_alive, ended)) = (crossbeam_channel::unbounded(), crossbeam_channel::bounded(0));
        let (loader, reloads) = (chain.loader(), &*controls.reloads);
        let compile = move || loop {
            let request = select! {
                recv(reloads.requests.1) -> request => request.unwrap_or_default(),
                recv(ended) -> _ => return Ok(()),
            };
            let candidate = Config::load(&config.path).and_then(|new| {
                expect_same_plugins(&new, request.as_ref())?;
                loader.load(&new.plugins, &new.acknowledge)
            });
            let is_compiled = candidate.is_ok();
            if hand_over.send((request, candidate)).is_ok() && is_compiled {
                tracing::info!("the new plugins are compiled");
            }
        };
        (Self { loaded, offered: None, config, context, reloads, _alive }, compile)
    }

    /// Offers the chain what has been compiled. Returns whether it may soon run other plugins.
    pub fn before_batch(&mut self, chain: &mut Chain, events: &mut Vec<Event>) -> bool {
        while self.offered.is_none()
            && let Ok((request, candidate)) = self.loaded.try_recv()
        {
            let accepts = |tables: &[_]| match &self.config.sink {
                Some(sink) => orefine_sink::try_schemas(sink, &self.context, tables),
                None => Ok(()),
            };
            match candidate.and_then(|candidate| chain.offer(candidate, accepts)) {
                Ok(()) => self.offered = Some(request),
                Err(error) => {
                    tracing::error!("the reload is refused and the old plugins run on: {error}");
                    let why = error.code().map_or("wrong config".to_owned(), |code| code.to_string());
                    let detail = format!("refused; still [{}]; {why}", chain.builds().join(", "));
                    events.push(Event::new("reload", error.table(), detail));
                    self.conclude(request, Some(error));
                }
            }
        }
        self.offered.is_some()
    }

    pub fn after_batch(&mut self, chain: &mut Chain, events: &mut Vec<Event>) {
        let Some(request) = self.offered.take_if(|_| !chain.is_reloading()) else { return };
        // The chain has announced its own refusal.
        let refusal = chain.take_refusal();
        if refusal.is_none() {
            let change = format!("from [{}] to [{}]", self.reloads.builds().join(", "), chain.builds().join(", "));
            tracing::info!("reloaded the plugins {change}; other settings take effect at the next start");
            events.push(Event::new("reload", None, format!("done: {change}")));
            self.reloads.note_builds(chain);
        }
        self.conclude(request, refusal);
    }

    fn conclude(&self, request: ReloadRequest, refusal: Option<Error>) {
        let Some(ReloadCaller { id, digests }) = request else { return };
        let unapplied = differing_keys(&digests, &self.config.digests).filter(|key| !RELOADED_KEYS.contains(key));
        let unapplied = unapplied.map(str::to_owned).collect();
        let refusal = refusal.map(|error| {
            // The rest of a place quotes a line of the config, which the sink must not get.
            let place = error.place().and_then(|place| place.lines().next()).map(|place| format!(" (at {place})"));
            let code = error.code().map(|code| format!("{code}: ")).unwrap_or_default();
            (format!("{code}{}{}", error.cause(), place.unwrap_or_default()), error.remedy().map(str::to_owned))
        });
        let mut outcomes = self.reloads.outcomes.lock().unwrap_or_else(PoisonError::into_inner);
        outcomes.push((Instant::now(), ReloadOutcome { id, refusal, unapplied }));
    }
}

/// Fails if the caller's copy of the config has different plugins from the pipeline's own file. Otherwise an operator
/// who edited the wrong copy would be told that the reload worked.
fn expect_same_plugins(own: &Config, caller: Option<&ReloadCaller>) -> Result<()> {
    if caller.is_some_and(|it| differing_keys(&it.digests, &own.digests).any(|key| RELOADED_KEYS.contains(&key))) {
        let cause = format!("the pipeline reads {}, which has other plugins than this config", own.path.display());
        return Err(Error::usage(cause).with_remedy("make the change in that file, on the pipeline's machine"));
    }
    Ok(())
}

fn differing_keys<'a>(
    left: &'a BTreeMap<String, String>,
    right: &'a BTreeMap<String, String>,
) -> impl Iterator<Item = &'a str> {
    let keys: BTreeSet<_> = left.keys().chain(right.keys()).map(String::as_str).collect();
    keys.into_iter().filter(|&key| left.get(key) != right.get(key))
}
