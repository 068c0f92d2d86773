//! New plugins for a running chain. They are compiled beside it, and take over only if all is well.

use std::sync::Arc;

use orefine_model::{Error, Result, Table};

use super::generation::{Generation, TablePlan};
use super::{Chain, ChainOptions};
use crate::PluginConfig;

/// Loads plugins for a chain, on any thread.
pub struct Loader(ChainOptions);

/// Plugins that are compiled and configured, and have seen no table yet.
pub struct Candidate(Generation);

/// A table as plugins put it out, and the topics that its rows are known to go to.
pub type Published = (Arc<Table>, Vec<String>);

impl Loader {
    /// A plugin that is not ready is refused rather than waited for.
    pub fn load(&self, configs: &[PluginConfig], acknowledged: &[String]) -> Result<Candidate> {
        Generation::load(configs, acknowledged, &self.0, None).map(Candidate)
    }
}

impl Chain {
    pub fn loader(&self) -> Loader {
        Loader(self.options.clone())
    }

    /// Checks the new plugins, which then take over at the next transaction boundary. `check` is given the tables whose
    /// output would change. On an error, the current plugins keep running.
    pub fn offer(&mut self, candidate: Candidate, check: impl FnOnce(&[Published]) -> Result<()>) -> Result<()> {
        let Candidate(mut generation) = candidate;
        let (planned, publication) = self.admit(&mut generation)?;
        let changed = planned.plans.iter().flat_map(TablePlan::with_outputs).filter(|plan| {
            let is_same = self.current.planned(&plan.source).is_some_and(|old| old.output == plan.output);
            !is_same && !plan.output.is_withheld()
        });
        check(&changed.map(|plan| (plan.output.clone(), publication.topics_of(plan.source.id))).collect::<Vec<_>>())?;
        self.next = Some(generation);
        Ok(())
    }

    /// Whether plugins that were offered still wait for a transaction to end.
    pub fn is_reloading(&self) -> bool {
        self.next.is_some()
    }

    /// Why plugins that had been waiting did not take over after all.
    pub fn take_refusal(&mut self) -> Option<Error> {
        self.refusal.take()
    }

    /// The name, version and hash of each running plugin.
    pub fn builds(&self) -> Vec<String> {
        self.current.plugins.iter().map(|plugin| format!("{} {}", plugin.name, plugin.manifest.build())).collect()
    }
}
