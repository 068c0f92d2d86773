//! Reads plugins' stored state for reports, without loading any plugin.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use orefine_model::{Error, Result, Scn, StateKeys, StateRecord, StoredState, TakeEntry};
use serde::Serialize;

use super::cache::Cache;
use super::cipher::{Cipher, MapId, PlainEntry};
use super::record::MemoryRecord;
use super::{PluginMemory, STATE, lock, root_seal};
use crate::config::suggest;

/// One plugin's state. It holds no value.
#[derive(Serialize)]
pub struct StateReport {
    pub plugin: String,
    /// If false, the pipeline rebuilds the state before the plugin runs.
    pub is_current: bool,
    pub entries: u64,
    /// As they count towards `limits.state`.
    pub bytes: u64,
    pub maps: Vec<MapReport>,
}

#[derive(Serialize)]
pub struct MapReport {
    pub name: String,
    pub entries: u64,
    pub bytes: u64,
}

/// Takes a map's name, and an entry's parent, child and value.
type Visit<'a> = dyn FnMut(&str, [&[u8]; 3]) -> Result<()> + 'a;

pub struct StoredPluginState(Vec<(MemoryRecord, PluginMemory)>);

impl StoredPluginState {
    /// `read` hands over the stored entries, which are copied to a file in `folder`.
    pub fn open(
        state: &StoredState,
        keys: &StateKeys,
        folder: PathBuf,
        read: impl FnOnce(&mut TakeEntry<'_>) -> Result<u64>,
    ) -> Result<Self> {
        let (cache, mut states) = (Arc::new(Mutex::new(Cache::new(folder))), Vec::new());
        for record in STATE.read_all::<MemoryRecord>(state)? {
            let cipher = Cipher::new(record.id, &record.open_secret(&root_seal(keys)?)?)?;
            states.push((record, PluginMemory::new(cipher, cache.clone())));
        }
        lock(&cache).load(read)?;
        states.iter_mut().try_for_each(|(_, memory)| memory.read_directory())?;
        Ok(Self(states))
    }

    pub fn reports(&self) -> Vec<StateReport> {
        let report = |(record, memory): &(MemoryRecord, PluginMemory)| {
            let of_map = |(name, &map): (&String, &u32)| {
                let usage = lock(&memory.cache).usage(MapId { state: record.id, map });
                MapReport { name: name.clone(), entries: usage.entries, bytes: usage.bytes }
            };
            let maps: Vec<_> = memory.directory.maps.iter().map(of_map).collect();
            StateReport {
                plugin: record.plugin.clone(),
                is_current: !record.status.is_stale(),
                entries: maps.iter().map(|map| map.entries).sum(),
                bytes: memory.usage().bytes,
                maps,
            }
        };
        self.0.iter().map(report).collect()
    }

    /// Visits one plugin's entries, map by map. Only those of one parent are next to each other.
    pub fn each_entry(&self, plugin: &str, visit: &mut Visit<'_>) -> Result<()> {
        let found = self.0.iter().find(|(record, _)| record.plugin == plugin);
        let (record, memory) = found.ok_or_else(|| has_no_state(plugin, self.0.iter().map(|(record, _)| record)))?;
        let mut cache = lock(&memory.cache);
        for (name, &map) in &memory.directory.maps {
            cache.view()?.scan(&MapId { state: record.id, map }.to_prefix(), |key, sealed| {
                let content = memory.cipher.open(key, sealed)?;
                let PlainEntry { parent, child, value } = PlainEntry::parse(&content);
                visit(name, [parent, child, value]).map(|()| true)
            })?;
        }
        Ok(())
    }
}

/// The record that has the next start build a plugin's state anew. It needs no key.
pub fn rebuild_record(state: &StoredState, plugin: &str) -> Result<StateRecord> {
    let records: Vec<MemoryRecord> = STATE.read_all(state)?.collect();
    let found = records.iter().find(|record| record.plugin == plugin).cloned();
    let mut record = found.ok_or_else(|| has_no_state(plugin, records.iter()))?;
    record.invalidate(Scn(0), false);
    Ok(record.to_record())
}

fn has_no_state<'a>(plugin: &str, records: impl Iterator<Item = &'a MemoryRecord>) -> Error {
    let names: Vec<_> = records.map(|record| record.plugin.as_str()).collect();
    let remedy = if names.is_empty() { "no plugin has any".into() } else { suggest(plugin, names.into_iter()) };
    Error::usage(format!("no state is stored for a plugin called `{plugin}`")).with_remedy(remedy)
}
