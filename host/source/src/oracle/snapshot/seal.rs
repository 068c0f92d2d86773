//! Encrypts what holds the keys of rows: a snapshot's progress, and the orders of a repair.

use orefine_model::{Result, StateKeys, random_bytes};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::oracle::catalog::Listing;

const KIND: &str = "snapshot progress";
const FORMAT: u8 = 1;
/// The prefix of a value that is encrypted under `state_key`. Other values are plain hex, which has no `k`.
const UNDER_STATE_KEY: &str = "k:";

pub struct SnapshotSeal {
    keys: StateKeys,
    state: Option<orefine_model::Seal>,
    /// Made of the container's GUID, which is no secret from the database's users. Version 0.1 had only this, and
    /// it still serves a pipeline that has no `state_key` and hides no key column.
    fallback: LessSafeKey,
}

impl SnapshotSeal {
    pub fn new(keys: &StateKeys, listing: &Listing) -> Self {
        Self::with_guid(keys, listing.containers.first().map_or("", |container| &container.guid))
    }

    pub(super) fn with_guid(keys: &StateKeys, guid: &str) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, format!("orefine snapshot {guid}").as_bytes());
        let fallback = UnboundKey::new(&CHACHA20_POLY1305, digest.as_ref()).expect("SHA-256 is the key's size");
        Self { keys: keys.clone(), state: keys.seal(KIND, FORMAT), fallback: LessSafeKey::new(fallback) }
    }

    /// Fails without `state_key`. `snapshot` says which snapshot needs it.
    pub fn require_state_key(&self, snapshot: &str) -> Result<()> {
        self.keys.require(KIND, FORMAT, snapshot).map(drop)
    }

    /// `purpose` must be the same when it is opened, so that no value can be passed off as another.
    pub fn close(&self, purpose: &str, value: &impl Serialize) -> String {
        let mut content = serde_json::to_vec(value).expect("it is plain data");
        // The length would otherwise tell how many digits a key has.
        content.resize(content.len().next_multiple_of(256), b' ');
        if let Some(seal) = &self.state {
            return format!("{UNDER_STATE_KEY}{}", const_hex::encode(seal.seal(purpose, &content)));
        }
        let nonce = random_bytes::<NONCE_LEN>();
        self.fallback
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut content)
            .expect("a value is far below the cipher's limit");
        const_hex::encode(nonce) + &const_hex::encode(content)
    }

    pub fn open<T: DeserializeOwned>(&self, purpose: &str, sealed: &str) -> Option<T> {
        if let Some(sealed) = sealed.strip_prefix(UNDER_STATE_KEY) {
            let content = self.state.as_ref()?.open(purpose, &const_hex::decode(sealed).ok()?).ok()?;
            return serde_json::from_slice(&content).ok();
        }
        let mut bytes = const_hex::decode(sealed).ok()?;
        let (nonce, content) = bytes.split_first_chunk_mut()?;
        let content = self.fallback.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), content).ok()?;
        serde_json::from_slice(content).ok()
    }
}
