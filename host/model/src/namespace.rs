//! How the stored state is divided among the modules that own it.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, StateRecord, StoredState};

/// The part of the state that one module owns: the key `NAME`, and every key that starts with `NAME/`.
///
/// Only the owner knows what its keys and values mean. The sink and the `offsets` command go by this declaration alone.
/// A single record must not grow with the pipeline's history, so an unbounded list needs a key for each item.
#[derive(Debug)]
pub struct Namespace {
    pub name: &'static str,
    /// The formats that this release reads. It writes the last, and the owner upgrades the others as it reads them.
    pub formats: RangeInclusive<u32>,
    /// Whether the records together may be larger than memory. If so, they are stored in a topic of their own, and on
    /// start-up their values are kept on disk.
    pub is_bulk: bool,
    /// Whether the owner encrypts each value whole, as it must if they hold row values.
    pub is_sealed: bool,
    pub on_offsets_set: OnOffsets,
    pub on_offsets_reset: OnOffsets,
}

/// What becomes of a namespace's records when an operator changes the position.
#[derive(Clone, Copy, Debug)]
pub enum OnOffsets {
    Keep,
    Delete,
    /// The function returns the records that replace them.
    Rewrite(fn(&StoredState) -> Result<Vec<StateRecord>>),
}

impl Namespace {
    /// The usual declaration: plain JSON in format 1, which `offsets set` keeps and `offsets reset` deletes.
    pub const fn small(name: &'static str) -> Self {
        Self {
            name,
            formats: 1..=1,
            is_bulk: false,
            is_sealed: false,
            on_offsets_set: OnOffsets::Keep,
            on_offsets_reset: OnOffsets::Delete,
        }
    }

    /// The format that this release writes.
    pub const fn format(&self) -> u32 {
        *self.formats.end()
    }

    pub fn owns(&self, key: &str) -> bool {
        key.strip_prefix(self.name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The key `NAME/member`.
    pub fn key(&self, member: impl Display) -> String {
        format!("{}/{member}", self.name)
    }

    /// The stored keys that the namespace owns.
    pub fn keys<'a>(&'a self, state: &'a StoredState) -> impl Iterator<Item = &'a String> {
        state.keys().filter(|key| self.owns(key))
    }

    /// The record of a namespace that has only one.
    pub fn record(&self, value: &impl Serialize) -> StateRecord {
        self.record_at(self.name.to_owned(), value)
    }

    /// Reads what [`Self::record`] wrote.
    pub fn read<T: DeserializeOwned>(&self, state: &StoredState) -> Result<Option<T>> {
        state.read(self.name, self.format())
    }

    /// The record under one of the namespace's [keys](Self::key).
    pub fn record_at(&self, key: String, value: &impl Serialize) -> StateRecord {
        assert!(self.owns(&key) && !self.is_sealed, "`{}` takes no plain record under this key", self.name);
        StateRecord::json(key, self.format(), value)
    }

    /// Reads every record that [`Self::record_at`] wrote. `T` must fit all of the namespace's formats, as it does
    /// if later ones only add fields with defaults.
    pub fn read_all<T: DeserializeOwned>(&self, state: &StoredState) -> Result<impl Iterator<Item = T>> {
        Ok(state.read_all(&self.key(""), &self.formats)?.into_iter().map(|(_, value)| value))
    }
}
