//! Bytes of any length as sealed state records.
//!
//! Each record holds one byte that marks the last part, and then the part itself.

use orefine_model::{Error, Result, Seal, StateKeys, StateRecord, StoredState};

use crate::JournalConfig;
use crate::codes::JOURNAL_UNREADABLE;

/// Also covers the form of what is inside: the head's JSON, and the records of `crate::change`.
const FORMAT: u8 = super::STATE.format() as u8;
/// Well under Kafka's default limit for one record.
const PART_SIZE: usize = 512 << 10;

pub struct SealedParts(Seal);

impl SealedParts {
    pub fn new(config: &JournalConfig, state_keys: &StateKeys) -> Result<Self> {
        let keys = match &config.key {
            Some(key) => &state_keys.rotated_to(key, "`key` in [buffer.journal]")?,
            None => state_keys,
        };
        keys.require(super::STATE.name, FORMAT, "[buffer.journal]").map(Self)
    }

    /// Adds the records `name/0`, `name/1` and so on, and returns how many they are.
    pub fn write(&self, name: &str, bytes: &[u8], out: &mut Vec<StateRecord>) -> usize {
        let parts = bytes.len().div_ceil(PART_SIZE);
        for (index, part) in bytes.chunks(PART_SIZE).enumerate() {
            let key = part_key(name, index);
            let sealed = self.0.seal(&key, &[&[u8::from(index + 1 == parts)], part].concat());
            out.push(StateRecord { key, value: Some(sealed) });
        }
        parts
    }

    /// The bytes that `write` stored, and the number of their records.
    pub fn read(&self, name: &str, state: &StoredState) -> Result<(Vec<u8>, usize)> {
        let (mut bytes, mut parts) = (Vec::new(), 0);
        loop {
            let key = part_key(name, parts);
            let value = state.value(&key)?.ok_or_else(|| unreadable(&key, "is missing"))?;
            let opened = self.0.open(&key, &value).map_err(|fault| unreadable(&key, &fault.to_string()))?;
            let (is_last, part) = opened.split_first().ok_or_else(|| unreadable(&key, "is empty"))?;
            bytes.extend_from_slice(part);
            parts += 1;
            if *is_last == 1 {
                return Ok((bytes, parts));
            }
        }
    }
}

pub fn part_key(name: &str, index: usize) -> String {
    format!("{name}/{index}")
}

pub fn unreadable(key: &str, how: &str) -> Error {
    Error::new(JOURNAL_UNREADABLE, format!("the journal record `{key}` {how}"))
        .with_remedy("start with the release and the key that the last run had, or add that key to `old_state_keys`")
}
