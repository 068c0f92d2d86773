//! The state that plugins keep.
//!
//! The sink has the authoritative copy. On start-up it is loaded into the [`Cache`], which from then on also has writes
//! that are not committed yet. That is safe, because the process ends if a batch is not delivered whole. A plugin's
//! [`PluginMemory`] holds the current batch's writes on top of the cache, so that they can be undone.

mod cache;
mod cipher;
mod keeper;
mod recent;
mod record;
mod report;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use orefine_model::settings::Size;
use orefine_model::{Error, Result, StateEntry};
use serde::{Deserialize, Serialize};

use self::cache::{Cache, Usage};
use self::cipher::{Cipher, MapId, PlainEntry};
pub(crate) use self::keeper::{FeedProgress, Keeper};
use self::recent::Recent;
pub(crate) use self::record::{Feed, MemoryStatus, STATE, root_seal};
pub use self::report::{MapReport, StateReport, StoredPluginState, rebuild_record};
use crate::codes;
use crate::plugin::broken;

/// The limit for a key and its value together. It is well under Kafka's default limit for one record.
const LARGEST_ENTRY: usize = 512 << 10;
const MOST_MAPS: usize = 4096;
const LONGEST_MAP_NAME: usize = 64;
/// The map whose one entry is the [`Directory`].
const DIRECTORY: u32 = 0;

/// The change that caused a write: its transaction's index in the batch, and its sequence number.
pub(crate) type Cause = (u32, u64);

/// One plugin's state. Clones share it.
#[derive(Clone)]
pub(crate) struct SharedMemory(Arc<Mutex<PluginMemory>>);

impl SharedMemory {
    pub fn lock(&self) -> MutexGuard<'_, PluginMemory> {
        lock(&self.0)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct PluginMemory {
    cipher: Cipher,
    cache: Arc<Mutex<Cache>>,
    directory: Directory,
    /// The writes that are not in the cache yet, in order.
    writes: Vec<Write>,
    /// For each entry name, the index of its last write.
    newest: BTreeMap<Vec<u8>, usize>,
    /// It holds only cache values that no pending write replaces, so an undo need not touch it.
    recent: Recent,
}

/// Maps each map's name to its number. Clearing a map just removes it from here, which turns its entries into garbage.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Directory {
    maps: BTreeMap<String, u32>,
    last: u32,
}

struct Write {
    name: Vec<u8>,
    /// Not yet sealed. `None` deletes the entry.
    content: Option<Vec<u8>>,
    cause: Cause,
    /// The index of the earlier write to the same entry, which this one replaces.
    hides: Option<usize>,
}

/// What [`PluginMemory::undo`] goes back to.
#[derive(Clone, Copy)]
pub(crate) struct Savepoint(usize);

impl PluginMemory {
    fn new(cipher: Cipher, cache: Arc<Mutex<Cache>>) -> Self {
        let (directory, writes, newest, recent) = Default::default();
        Self { cipher, cache, directory, writes, newest, recent }
    }

    /// Each key is a parent and a child. `charge` is told the size of each value that is found.
    pub fn get<'a>(
        &mut self,
        map: &str,
        keys: impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])>,
        charge: impl FnMut(usize) -> Result<()>,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        match self.directory.maps.get(map) {
            Some(&map) => self.get_in(map, keys, charge),
            None => Ok(vec![None; keys.len()]),
        }
    }

    fn get_in<'a>(
        &mut self,
        map: u32,
        keys: impl Iterator<Item = (&'a [u8], &'a [u8])>,
        mut charge: impl FnMut(usize) -> Result<()>,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let mut cache = lock(&self.cache);
        let (stored, mut values) = (cache.view()?, Vec::new());
        let value_of = |content: &[u8]| PlainEntry::parse(content).value.to_vec();
        for (parent, child) in keys {
            let key = Recent::key(map, parent, child);
            let mut value = self.recent.get(&key);
            if value.is_none() {
                let name = self.cipher.name(map, parent, child);
                if let Some(&place) = self.newest.get(&name) {
                    value = self.writes[place].content.as_deref().map(value_of);
                } else if let Some(sealed) = stored.get(&name)? {
                    self.recent.insert(&key, value.insert(value_of(&self.cipher.open(&name, &sealed)?)));
                }
            }
            charge(value.as_ref().map_or(0, Vec::len))?;
            values.push(value);
        }
        Ok(values)
    }

    /// The value of each child of `parent`.
    pub fn list(
        &self,
        map: &str,
        parent: &[u8],
        mut charge: impl FnMut(usize) -> Result<()>,
    ) -> Result<BTreeMap<Vec<u8>, Vec<u8>>> {
        let mut children = BTreeMap::new();
        let Some(&map) = self.directory.maps.get(map) else { return Ok(children) };
        let prefix = self.cipher.name(map, parent, &[]);
        let mut add = |content: &[u8]| {
            let PlainEntry { child, value, .. } = PlainEntry::parse(content);
            children.insert(child.to_vec(), value.to_vec());
            charge(content.len())
        };
        lock(&self.cache).view()?.scan(&prefix, |name, sealed| {
            if !self.newest.contains_key(name) {
                add(&self.cipher.open(name, sealed)?)?;
            }
            Ok(true)
        })?;
        let written = self.newest.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&prefix));
        written.filter_map(|(_, &place)| self.writes[place].content.as_deref()).try_for_each(add)?;
        Ok(children)
    }

    /// `None` deletes the entry. Returns how many extra bytes were written to add a new map to the directory.
    pub fn set(&mut self, cause: Cause, map: &str, parent: &[u8], child: &[u8], value: Option<&[u8]>) -> Result<usize> {
        if parent.len() + child.len() + value.map_or(0, <[u8]>::len) > LARGEST_ENTRY {
            let cause = format!("the plugin wrote an entry of over {} to its state", Size(LARGEST_ENTRY as u64));
            return Err(Error::new(codes::OVER_LIMIT, cause).with_remedy("it must keep less, or use several entries"));
        }
        let (map, listed) = match self.directory.maps.get(map) {
            Some(&number) => (number, 0),
            None if value.is_none() => return Ok(0),
            None => (self.add_map(map)?, self.write_directory(cause)),
        };
        self.write(cause, map, parent, child, value);
        Ok(listed)
    }

    /// Returns how many bytes were written.
    pub fn clear(&mut self, cause: Cause, map: &str) -> usize {
        self.directory.maps.remove(map).map_or(0, |_| self.write_directory(cause))
    }

    fn add_map(&mut self, name: &str) -> Result<u32> {
        if self.directory.maps.len() == MOST_MAPS || name.len() > LONGEST_MAP_NAME || name.contains(char::is_control) {
            return Err(broken(format_args!(
                "it may have {MOST_MAPS} maps, whose names have at most {LONGEST_MAP_NAME} bytes and no control character"
            )));
        }
        self.directory.last =
            self.directory.last.checked_add(1).ok_or_else(|| broken("it has cleared too many maps"))?;
        self.directory.maps.insert(name.to_owned(), self.directory.last);
        Ok(self.directory.last)
    }

    fn write_directory(&mut self, cause: Cause) -> usize {
        let value = serde_json::to_vec(&self.directory).expect("it holds only text and numbers");
        self.write(cause, DIRECTORY, &[], &[], Some(&value));
        value.len()
    }

    fn read_directory(&mut self) -> Result<()> {
        let value = self.get_in(DIRECTORY, std::iter::once(Default::default()), |_| Ok(()))?.pop().flatten();
        let directory = value.map(|value| serde_json::from_slice(&value)).transpose();
        // serde's own message can quote the entry, so only the position is reported.
        let invalid =
            |error: serde_json::Error| cipher::unreadable("an entry", format!("is invalid at byte {}", error.column()));
        self.directory = directory.map_err(invalid)?.unwrap_or_default();
        Ok(())
    }

    fn write(&mut self, cause: Cause, map: u32, parent: &[u8], child: &[u8], value: Option<&[u8]>) {
        self.recent.forget(&Recent::key(map, parent, child));
        let name = self.cipher.name(map, parent, child);
        let content = value.map(|value| PlainEntry { parent, child, value }.to_bytes());
        let hides = self.newest.insert(name.clone(), self.writes.len());
        self.writes.push(Write { name, content, cause, hides });
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.writes.len())
    }

    pub fn undo(&mut self, Savepoint(count): Savepoint) -> Result<()> {
        let mut has_changed_maps = false;
        for Write { name, hides, .. } in self.writes.drain(count..).rev() {
            has_changed_maps |= MapId::of(&name).is_some_and(|id| id.map == DIRECTORY);
            match hides {
                Some(place) => self.newest.insert(name, place),
                None => self.newest.remove(&name),
            };
        }
        if has_changed_maps { self.read_directory() } else { Ok(()) }
    }

    /// Undoes all that the current batch has written.
    pub fn undo_batch(&mut self) -> Result<()> {
        self.undo(Savepoint(0))
    }

    /// The batch's writes, sealed. The caller puts them in the cache.
    fn take_writes(&mut self) -> Vec<StateEntry> {
        self.newest.clear();
        let seal = |Write { name, content, cause, .. }| {
            let value = content.map(|content| self.cipher.seal(&name, &content));
            StateEntry { key: name, value, cause: Some(cause), live_after: 0 }
        };
        self.writes.drain(..).map(seal).collect()
    }

    /// The directory, and the maps that it lists.
    fn live_maps(&self) -> impl Iterator<Item = MapId> {
        let numbers = std::iter::once(DIRECTORY).chain(self.directory.maps.values().copied());
        numbers.map(|map| MapId { state: self.cipher.id(), map })
    }

    fn usage(&self) -> Usage {
        let cache = lock(&self.cache);
        self.live_maps().map(|map| cache.usage(map)).fold(Usage::default(), Usage::plus)
    }
}
