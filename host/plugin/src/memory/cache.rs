//! The local copy of all plugins' sealed entries.

use std::collections::BTreeMap;
use std::path::PathBuf;

use orefine_model::{DiskMap, DiskView, Result, StateEntry, TakeEntry};

use super::cipher::MapId;

pub(super) struct Cache {
    folder: PathBuf,
    /// Made when it is first needed, as most pipelines have no such state.
    disk: Option<DiskMap>,
    tally: CacheUsage,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub entries: u64,
    /// As they are stored.
    pub bytes: u64,
}

#[derive(Default)]
struct CacheUsage {
    /// Only the maps that have entries.
    maps: BTreeMap<MapId, Usage>,
    entries: u64,
}

impl Usage {
    pub fn plus(self, other: Self) -> Self {
        Self { entries: self.entries + other.entries, bytes: self.bytes + other.bytes }
    }
}

impl CacheUsage {
    /// Returns by how many bytes the map has grown. An entry that some other program wrote to the topic is ignored.
    fn set(&mut self, view: &mut DiskView<'_>, name: &[u8], value: Option<&[u8]>) -> Result<i64> {
        let Some(map) = MapId::of(name) else { return Ok(0) };
        let (old, new) = (view.set(name, value)?, value.map(<[u8]>::len));
        let size = |value: Option<usize>| value.map_or(0, |length| (name.len() + length) as i64);
        let (count, growth) = (i64::from(new.is_some()) - i64::from(old.is_some()), size(new) - size(old));
        let usage = self.maps.entry(map).or_default();
        (usage.entries, usage.bytes) =
            (usage.entries.saturating_add_signed(count), usage.bytes.saturating_add_signed(growth));
        self.entries = self.entries.saturating_add_signed(count);
        if usage.entries == 0 {
            self.maps.remove(&map);
        }
        Ok(growth)
    }
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, disk: None, tally: CacheUsage::default() }
    }

    pub fn view(&mut self) -> Result<DiskView<'_>> {
        self.open().map(|(view, _)| view)
    }

    fn open(&mut self) -> Result<(DiskView<'_>, &mut CacheUsage)> {
        let disk = match &mut self.disk {
            Some(disk) => disk,
            none => none.insert(DiskMap::new(&self.folder)?),
        };
        Ok((disk.view()?, &mut self.tally))
    }

    /// `read` passes on the stored entries, and returns how many should be live. This returns how many of those are
    /// missing.
    pub fn load(&mut self, read: impl FnOnce(&mut TakeEntry<'_>) -> Result<u64>) -> Result<u64> {
        let expected = {
            let (mut unopened, mut opened) = (Some(&mut *self), None);
            read(&mut |name, value| {
                if let Some(cache) = unopened.take() {
                    opened = Some(cache.open()?);
                }
                opened.iter_mut().try_for_each(|(view, tally)| tally.set(view, name, value).map(drop))
            })?
        };
        Ok(expected.saturating_sub(self.tally.entries))
    }

    /// Sets each entry's `live_after`, and tells `note` by how many bytes it has grown its map.
    pub fn apply(&mut self, entries: &mut [StateEntry], mut note: impl FnMut(&StateEntry, i64)) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let (mut view, tally) = self.open()?;
        for entry in entries {
            let growth = tally.set(&mut view, &entry.key, entry.value.as_deref())?;
            entry.live_after = tally.entries;
            note(entry, growth);
        }
        Ok(())
    }

    pub fn usage(&self, map: MapId) -> Usage {
        self.tally.maps.get(&map).copied().unwrap_or_default()
    }

    pub fn entries(&self) -> u64 {
        self.tally.entries
    }

    /// Deletions for at most `most` entries of the maps that are no longer in use.
    pub fn garbage(&mut self, is_live: impl Fn(&MapId) -> bool, most: usize) -> Result<Vec<StateEntry>> {
        let Some(dead) = self.tally.maps.keys().find(|map| !is_live(map)).copied() else { return Ok(Vec::new()) };
        let mut deletions = Vec::new();
        self.view()?.scan(&dead.to_prefix(), |name, _| {
            deletions.push(StateEntry { key: name.to_vec(), value: None, cause: None, live_after: 0 });
            Ok(deletions.len() < most)
        })?;
        Ok(deletions)
    }
}
