//! Keeps each plugin's state consistent with the config and the position, and marks it stale when it no longer is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use orefine_model::settings::{Secret, Size};
use orefine_model::{
    Batch, Error, Op, Result, Scn, Seal, StateEntry, StateRecord, StoredState, TableId, TakeEntry, random_bytes,
};

use super::cache::Cache;
use super::cipher::{Cipher, MapId};
use super::record::MemoryRecord;
use super::{Feed, MemoryStatus, PluginMemory, STATE, SharedMemory, lock, root_seal};
use crate::plugin::Plugin;
use crate::{ChainOptions, codes};

/// The most entries of cleared maps and replaced states that one batch deletes.
const GARBAGE_PER_BATCH: usize = 8192;

pub(crate) struct Keeper {
    cache: Arc<Mutex<Cache>>,
    /// `None` where the state lasts only for this run.
    seal: Option<Seal>,
    /// By the plugin's name.
    states: BTreeMap<String, KeptState>,
    /// The plugins whose records are to be deleted.
    removed: BTreeSet<String>,
}

struct KeptState {
    record: MemoryRecord,
    /// As this run last stored it.
    stored: Option<MemoryRecord>,
    memory: SharedMemory,
    limit: Size,
    /// Whether this run has emptied it in order to build it.
    has_begun_anew: bool,
}

impl KeptState {
    /// Whether a new config has made the state stale, and its rebuild has not begun. Until it does, the stored record
    /// is left alone, so that going back to the old config still works. A restart under the new config finds it stale
    /// again.
    fn is_undecided(&self) -> bool {
        !self.has_begun_anew && self.record.status == MemoryStatus::Stale { not_before: Scn(0), is_new: true }
    }
}

/// How far the pipeline has come with one captured table.
#[derive(Clone, Copy)]
pub(crate) struct FeedProgress {
    /// Whether rows of it, or of a table that is made from it, have been sent.
    pub has_sent: bool,
    /// Whether the table can hold rows that the pipeline has not seen. A table in a capture cannot, since the capture
    /// is all there is.
    pub may_have_rows: bool,
    /// Whether the pipeline has a position.
    pub is_under_way: bool,
}

impl Keeper {
    pub fn new(options: &ChainOptions) -> Self {
        Self {
            cache: Arc::new(Mutex::new(Cache::new(options.state_folder.clone()))),
            seal: root_seal(&options.state_keys).ok().filter(|_| options.stores_state),
            states: BTreeMap::new(),
            removed: BTreeSet::new(),
        }
    }

    /// Takes up the stored records that `plugins` can go on with.
    pub fn start(&mut self, state: &StoredState, plugins: &[Plugin]) -> Result<()> {
        for mut record in STATE.read_all::<MemoryRecord>(state)? {
            let is_wanted =
                |plugin: &Plugin| plugin.name == record.plugin && plugin.state_recipe == Some(record.recipe.clone());
            let Some(seal) = self.seal.as_ref().filter(|_| plugins.iter().any(is_wanted)) else {
                self.removed.insert(record.plugin);
                continue;
            };
            let secret = match record.open_secret(seal) {
                // A stale state is rebuilt anyway, so its old secret is not needed. This is how to recover from a lost
                // `state_key`.
                Err(_) if matches!(record.status, MemoryStatus::Stale { .. }) => renew(&mut record),
                secret => secret?,
            };
            self.keep(record, &secret);
        }
        Ok(())
    }

    /// Adds a state. Its secret is encrypted again under the current `state_key`, so one start completes a key
    /// rotation.
    fn keep(&mut self, mut record: MemoryRecord, secret: &Secret) {
        record.set_secret(self.seal.as_ref(), secret);
        let cipher = Cipher::new(record.id, secret).expect("a state's secret is long enough");
        let memory = PluginMemory::new(cipher, self.cache.clone());
        self.removed.remove(&record.plugin);
        match self.states.get_mut(&record.plugin) {
            Some(kept) => (*kept.memory.lock(), kept.record) = (memory, record),
            None => {
                let memory = SharedMemory(Arc::new(Mutex::new(memory)));
                let kept = KeptState { record, stored: None, memory, limit: Size(u64::MAX), has_begun_anew: false };
                self.states.insert(kept.record.plugin.clone(), kept);
            }
        }
    }

    /// Copies the stored entries into the cache.
    pub fn restore(&mut self, read: impl FnOnce(&mut TakeEntry<'_>) -> Result<u64>) -> Result<()> {
        let began = Instant::now();
        let missing = lock(&self.cache).load(read)?;
        let entries = lock(&self.cache).entries();
        if entries > 0 {
            tracing::info!(entries, seconds = began.elapsed().as_secs_f32(), "restored the plugins' state");
        }
        for (plugin, kept) in &mut self.states {
            if missing > 0 {
                tracing::warn!(plugin, "the sink has lost {missing} entries of the plugins' state");
                kept.record.invalidate(Scn(0), false);
            }
            if kept.record.status.is_stale() {
                // Ignore errors: a stale state may be damaged, and it is used again only with the operator's consent.
                let _ = kept.memory.lock().read_directory();
            } else {
                kept.memory.lock().read_directory().map_err(|error| error.at(format_args!("plugin `{plugin}`")))?;
            }
        }
        Ok(())
    }

    /// Gives each of `plugins` its state, and drops all other states. [`Self::follow`] is then due for every table.
    pub fn take_up(&mut self, plugins: &mut [Plugin]) {
        let is_wanted = |name: &String, kept: &KeptState| {
            plugins.iter().any(|it| it.name == *name && it.state_recipe.as_ref() == Some(&kept.record.recipe))
        };
        self.removed.extend(self.states.extract_if(.., |name, kept| !is_wanted(name, kept)).map(|(name, _)| name));
        for plugin in plugins {
            let Some(recipe) = &plugin.state_recipe else { continue };
            if !self.states.contains_key(&plugin.name) {
                let mut record = MemoryRecord {
                    plugin: plugin.name.clone(),
                    id: 0,
                    secret: String::new(),
                    recipe: recipe.clone(),
                    feeds: BTreeMap::new(),
                    status: MemoryStatus::Current { filled_at: Scn(0) },
                    awaits_snapshots: BTreeSet::new(),
                };
                let secret = renew(&mut record);
                self.keep(record, &secret);
            }
            if let Some(kept) = self.states.get_mut(&plugin.name) {
                (kept.limit, plugin.memory) = (plugin.config.limits.state, Some(kept.memory.clone()));
            }
        }
    }

    /// The captured tables that any state is made from.
    pub fn sources(&self) -> BTreeSet<TableId> {
        self.states.values().flat_map(|kept| kept.record.feeds.values()).map(|feed| feed.source).collect()
    }

    /// Notes which states a captured table and its output tables now feed. Each of `feeds` has the plugin's name and
    /// the table's id. With `is_new_config`, a change in what earlier plugins do to the table counts too.
    pub fn follow(
        &mut self,
        source: TableId,
        feeds: &[(&str, TableId, Feed)],
        progress: FeedProgress,
        is_new_config: bool,
    ) {
        for (plugin, KeptState { record, .. }) in &mut self.states {
            let mut old: BTreeMap<_, _> = record.feeds.extract_if(.., |_, feed| feed.source == source).collect();
            for (_, table, feed) in feeds.iter().filter(|(name, ..)| name == plugin) {
                let is_changed = match old.remove(table) {
                    Some(old) => {
                        (old.is_watched, &old.key) != (feed.is_watched, &feed.key) || (is_new_config && old != *feed)
                    }
                    None if feed.is_watched && !progress.has_sent => {
                        if progress.is_under_way {
                            record.awaits_snapshots.insert(source);
                        }
                        progress.may_have_rows
                    }
                    None => progress.has_sent,
                };
                if is_changed && (progress.has_sent || progress.may_have_rows) {
                    record.invalidate(Scn(0), true);
                }
                record.feeds.insert(*table, feed.clone());
            }
            if old.values().any(|feed| feed.is_watched) {
                record.awaits_snapshots.remove(&source);
                record.invalidate(Scn(0), false);
            }
        }
    }

    /// Makes stale the states that a table feeds, after a bulk change at `scn` has added or removed rows that plugins
    /// never saw.
    pub fn note_bulk_change(&mut self, source: TableId, scn: Scn) {
        let fed = self.states.values_mut().filter(|kept| kept.record.is_fed_by(source));
        fed.for_each(|kept| kept.record.invalidate(scn, false));
    }

    /// Finds the states that must be built anew before `batch`. Every commit up to `complete` has been applied.
    pub fn look_ahead(&mut self, batch: &Batch, complete: Scn) {
        let first = batch.changes.first().filter(|change| change.op == Op::Read);
        let snapshot = first.map(|change| batch.blocks[change.block as usize].table.id);
        for KeptState { record, .. } in self.states.values_mut() {
            if snapshot.is_some_and(|table| record.awaits_snapshots.remove(&table))
                || matches!(record.status, MemoryStatus::Overlapping { filled_at } if filled_at <= complete)
            {
                record.invalidate(Scn(0), false);
            }
        }
    }

    /// Marks a state as overlapping if `batch` has a commit that was already in the tables when the state was built
    /// from them.
    pub fn note_overlap(&mut self, batch: &Batch) {
        for KeptState { record, .. } in self.states.values_mut() {
            let MemoryStatus::Current { filled_at } = record.status else { continue };
            let is_held = |change: &orefine_model::Change| {
                let transaction = &batch.transactions[change.transaction as usize];
                // Snapshot rows as of that same SCN are exactly the rows that the state was built from, so they are no
                // overlap.
                (transaction.commit_scn < filled_at
                    || (transaction.commit_scn == filled_at && transaction.id.is_some()))
                    && record.is_fed_by(batch.blocks[change.block as usize].table.id)
            };
            if filled_at > Scn(0) && batch.changes.iter().any(is_held) {
                record.status = MemoryStatus::Overlapping { filled_at };
            }
        }
    }

    pub fn status(&self, plugin: &str) -> Option<MemoryStatus> {
        self.states.get(plugin).map(|kept| kept.record.status)
    }

    /// Empties a state. It stays stale until [`Self::accept`].
    pub fn begin_anew(&mut self, plugin: &str) {
        if let Some(mut record) = self.states.get(plugin).map(|kept| kept.record.clone()) {
            let secret = renew(&mut record);
            self.keep(record, &secret);
            self.states.entry(plugin.to_owned()).and_modify(|kept| kept.has_begun_anew = true);
        }
    }

    /// Whether the plugin has a state that this table feeds in exactly this way.
    pub fn is_fed_so(&self, plugin: &Plugin, table: TableId, feed: &Feed) -> bool {
        self.states.get(&plugin.name).is_some_and(|KeptState { record, .. }| {
            plugin.state_recipe.as_ref() == Some(&record.recipe) && record.feeds.get(&table) == Some(feed)
        })
    }

    pub fn accept(&mut self, plugin: &str, filled_at: Scn) {
        if let Some(kept) = self.states.get_mut(plugin) {
            (kept.record.status, kept.has_begun_anew) = (MemoryStatus::Current { filled_at }, false);
        }
    }

    /// Returns deletions for entries that are no longer in use. Call it before a batch's first write, so that a
    /// deletion never commits before the change that cleared its map.
    pub fn collect_garbage(&mut self) -> Result<Vec<StateEntry>> {
        if self.states.values().any(KeptState::is_undecided) {
            return Ok(Vec::new());
        }
        let live: BTreeSet<MapId> =
            self.states.values().flat_map(|kept| kept.memory.lock().live_maps().collect::<Vec<_>>()).collect();
        lock(&self.cache).garbage(|map| live.contains(map), GARBAGE_PER_BATCH)
    }

    /// Moves the batch's writes into the cache and into the batch, with the records that have changed.
    /// Returns the first transaction that takes a state over its limit, if one does.
    pub fn settle(&mut self, mut entries: Vec<StateEntry>, batch: &mut Batch) -> Result<Option<(u32, Error)>> {
        let mut sizes = BTreeMap::new();
        for (plugin, kept) in &self.states {
            let mut memory = kept.memory.lock();
            sizes.insert(kept.record.id, (memory.usage().bytes, kept.limit, plugin));
            entries.extend(memory.take_writes());
        }
        entries.sort_by_key(|entry| entry.cause);
        let mut excess = None;
        lock(&self.cache).apply(&mut entries, |entry, growth| {
            let state = MapId::of(&entry.key).and_then(|id| sizes.get_mut(&id.state));
            let (Some((size, limit, plugin)), Some((transaction, _))) = (state, entry.cause) else { return };
            *size = size.saturating_add_signed(growth);
            if growth > 0 && *size > limit.0 {
                excess.get_or_insert_with(|| (transaction, too_large(plugin, *limit)));
            }
        })?;
        batch.entries = entries;
        batch.state.extend(std::mem::take(&mut self.removed).iter().map(|it| StateRecord::deletion(STATE.key(it))));
        for kept in
            self.states.values_mut().filter(|kept| !kept.is_undecided() && kept.stored.as_ref() != Some(&kept.record))
        {
            batch.state.push(kept.stored.insert(kept.record.clone()).to_record());
        }
        Ok(excess)
    }
}

impl MemoryStatus {
    pub fn is_stale(self) -> bool {
        matches!(self, Self::Stale { .. })
    }
}

/// Gives the record a new id, and returns a secret for it.
fn renew(record: &mut MemoryRecord) -> Secret {
    record.id = u64::from_le_bytes(random_bytes());
    Secret::new(const_hex::encode(random_bytes::<32>()))
}

fn too_large(plugin: &str, limit: Size) -> Error {
    Error::new(codes::STATE_TOO_LARGE, format!("the state of plugin `{plugin}` would be larger than {limit}"))
        .with_remedy("raise `limits.state` in its [[plugin]]; `orefine plugin state` shows what it holds")
}
