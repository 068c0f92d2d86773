//! Bytes as encrypted state records, under the operator's key.
//!
//! A record is a format byte, a random nonce, and AES-256-GCM over one byte that marks the last part
//! and then the part itself. The record's key is authenticated too, so none can take another's place.

use orefine_model::settings::Secret;
use orefine_model::{Error, Result, StateRecord, StoredState};
use ring::aead::{Aad, LessSafeKey, NONCE_LEN, Nonce};
use ring::hkdf;

use crate::codes::JOURNAL_UNREADABLE;
use crate::spill::{cipher, random};

/// Also covers the form of what is inside: the head's JSON, and the records of `crate::change`.
const FORMAT: u8 = super::STATE.format() as u8;
/// Well under Kafka's default limit for one record.
const PART_SIZE: usize = 512 << 10;
const SHORTEST_KEY: usize = 32;

pub struct Seal(LessSafeKey);

impl Seal {
    pub fn new(secret: &Secret) -> Result<Self> {
        if secret.expose().len() < SHORTEST_KEY {
            return Err(Error::usage(format!("`key` in [buffer.journal] is shorter than {SHORTEST_KEY} characters"))
                .with_remedy("use a random one, such as the output of `openssl rand -base64 32`"));
        }
        let mut key = [0; 32];
        let extracted = hkdf::Salt::new(hkdf::HKDF_SHA256, b"orefine journal").extract(secret.expose().as_bytes());
        extracted
            .expand(&[&[FORMAT]], hkdf::HKDF_SHA256)
            .and_then(|output| output.fill(&mut key))
            .expect("one hash of output");
        Ok(Self(cipher(&key)))
    }

    /// Adds the records `name/0`, `name/1` and so on, and returns how many they are.
    pub fn write(&self, name: &str, bytes: &[u8], out: &mut Vec<StateRecord>) -> usize {
        let parts = bytes.len().div_ceil(PART_SIZE);
        for (index, part) in bytes.chunks(PART_SIZE).enumerate() {
            let (key, nonce) = (part_key(name, index), random::<NONCE_LEN>());
            let mut sealed = [&[u8::from(index + 1 == parts)], part].concat();
            (self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(&key), &mut sealed))
                .expect("a part is far below the cipher's limit");
            out.push(StateRecord { key, value: Some([&[FORMAT][..], &nonce, &sealed].concat()) });
        }
        parts
    }

    /// The bytes that `write` stored, and the number of their records.
    pub fn read(&self, name: &str, state: &StoredState) -> Result<(Vec<u8>, usize)> {
        let (mut bytes, mut parts) = (Vec::new(), 0);
        loop {
            let key = part_key(name, parts);
            let value = state.value(&key)?.ok_or_else(|| unreadable(&key, "is missing"))?;
            let (&[format, nonce @ ..], sealed) =
                value.split_first_chunk::<{ 1 + NONCE_LEN }>().ok_or_else(|| unreadable(&key, "is too short"))?;
            if format != FORMAT {
                return Err(unreadable(&key, &format!("has format {format}, and this release reads {FORMAT}")));
            }
            let mut sealed = sealed.to_vec();
            let opened = self.0.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(&key), &mut sealed);
            let Ok([is_last, part @ ..]) = opened else {
                return Err(unreadable(&key, "was written under another key, or is damaged"));
            };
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
        .with_remedy("start with the release and the `key` in [buffer.journal] that the last run had")
}
