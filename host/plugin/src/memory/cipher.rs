//! How a state entry is named and encrypted, so that neither its key nor its value shows in the sink.
//!
//! An entry's key has two parts, a parent and a child. Its name in the sink is the state's id, the map's number, an
//! HMAC of the parent and, if there is a child, an HMAC of both. So the entries of one parent sort next to each other.
//! The encrypted content repeats the key, so that entries can be listed.

use orefine_model::settings::Secret;
use orefine_model::{Error, Result, Seal, StateKeys};
use ring::hmac;

use crate::codes;

const FORMAT: u8 = 1;
const DIGEST_LENGTH: usize = 16;

/// What all names of one map start with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MapId {
    pub state: u64,
    pub map: u32,
}

impl MapId {
    pub fn of(name: &[u8]) -> Option<Self> {
        let (state, rest) = name.split_first_chunk()?;
        Some(Self { state: u64::from_be_bytes(*state), map: u32::from_be_bytes(*rest.first_chunk()?) })
    }

    pub fn to_prefix(self) -> Vec<u8> {
        [&self.state.to_be_bytes()[..], &self.map.to_be_bytes()].concat()
    }
}

/// The keys of one plugin's state, all made from a secret of its own. Only that secret is sealed under `state_key`,
/// so a change of `state_key` rewrites one record.
pub(super) struct Cipher {
    id: u64,
    namer: hmac::Key,
    /// 256 seals, chosen by the last byte of an entry's name, because one seal is safe for only four billion writes.
    seals: Vec<Seal>,
}

impl Cipher {
    pub fn new(id: u64, secret: &Secret) -> Result<Self> {
        let keys = StateKeys::new(Some(secret), &[])?;
        let seals = (0..=u8::MAX).filter_map(|byte| keys.seal(&format!("plugin entry {byte}"), FORMAT)).collect();
        Ok(Self { id, namer: hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes()), seals })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn name(&self, map: u32, parent: &[u8], child: &[u8]) -> Vec<u8> {
        let mut name = MapId { state: self.id, map }.to_prefix();
        let mut digest = hmac::Context::with_key(&self.namer);
        [&map.to_le_bytes()[..], &(parent.len() as u64).to_le_bytes(), parent].iter().for_each(|it| digest.update(it));
        if !child.is_empty() {
            name.extend_from_slice(&digest.clone().sign().as_ref()[..DIGEST_LENGTH]);
            digest.update(child);
        }
        name.extend_from_slice(&digest.sign().as_ref()[..DIGEST_LENGTH]);
        name
    }

    pub fn seal(&self, name: &[u8], content: &[u8]) -> Vec<u8> {
        self.seal_of(name).seal(name, content)
    }

    pub fn open(&self, name: &[u8], sealed: &[u8]) -> Result<Vec<u8>> {
        self.seal_of(name).open(name, sealed).map_err(|fault| unreadable("an entry", fault))
    }

    fn seal_of(&self, name: &[u8]) -> &Seal {
        &self.seals[usize::from(name.last().copied().unwrap_or_default())]
    }
}

pub(super) fn unreadable(what: &str, how: impl std::fmt::Display) -> Error {
    Error::new(codes::STATE_UNREADABLE, format!("{what} of the plugin's state {how}")).with_remedy(
        "add the `state_key` of the last run to `old_state_keys`; or build the state anew, with \
         `orefine plugin state --rebuild NAME`",
    )
}

/// The content that is encrypted: the lengths of the parent and the child as little-endian `u32`s, then the parent, the
/// child and the value.
pub(super) struct PlainEntry<'a> {
    pub parent: &'a [u8],
    pub child: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> PlainEntry<'a> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let lengths = [self.parent, self.child].map(|part| (part.len() as u32).to_le_bytes());
        [lengths.as_flattened(), self.parent, self.child, self.value].concat()
    }

    /// This needs no checks: the content was authenticated on decryption, so [`Self::to_bytes`] wrote it.
    pub fn parse(content: &'a [u8]) -> Self {
        let length = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|byte| content[at + byte])) as usize;
        let (parent, rest) = content[8..].split_at(length(0));
        let (child, value) = rest.split_at(length(4));
        Self { parent, child, value }
    }
}
