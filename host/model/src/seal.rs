//! Encrypts the state that can hold row values, under the operator's `state_key`.
//!
//! A sealed value is a format byte, a random nonce, and AES-256-GCM over the content. Each kind of state has a key of
//! its own, derived from the secret with HKDF.

use std::fmt;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf;
use ring::rand::{SystemRandom, generate};

use crate::settings::Secret;
use crate::{Error, Result};

const SHORTEST_SECRET: usize = 32;
const HOW_TO_MAKE_ONE: &str = "a random secret, such as the output of `openssl rand -base64 32`";

/// The secret that encrypts state, followed by older secrets that are used only to decrypt. The default is empty.
#[derive(Clone, Debug, Default)]
pub struct StateKeys(Vec<Secret>);

impl StateKeys {
    /// From the config's `state_key` and `old_state_keys`.
    pub fn new(current: Option<&Secret>, old: &[Secret]) -> Result<Self> {
        let Some(current) = current else {
            let lone = || Error::usage("`old_state_keys` is set, and `state_key` is not");
            let remedy = "set `state_key` to the new secret";
            return if old.is_empty() { Ok(Self::default()) } else { Err(lone().with_remedy(remedy)) };
        };
        let mut keys = Self::default();
        for secret in old.iter().rev() {
            keys = keys.rotated_to(secret, "an entry of `old_state_keys`")?;
        }
        keys.rotated_to(current, "`state_key`")
    }

    /// These keys, with `secret` as the new current one. `setting` is the secret's name, for error messages.
    pub fn rotated_to(&self, secret: &Secret, setting: &str) -> Result<Self> {
        if secret.expose().len() < SHORTEST_SECRET {
            return Err(Error::usage(format!("{setting} is shorter than {SHORTEST_SECRET} characters"))
                .with_remedy(format!("use {HOW_TO_MAKE_ONE}")));
        }
        Ok(Self(std::iter::once(secret).chain(&self.0).cloned().collect()))
    }

    /// The cipher for one kind of state, or `None` if no key is configured. Stored values depend on `kind` and
    /// `format`: never rename a kind, and raise `format` whenever the layout of the content changes.
    pub fn seal(&self, kind: &str, format: u8) -> Option<Seal> {
        let salt = hkdf::Salt::new(hkdf::HKDF_SHA256, format!("orefine {kind}").as_bytes());
        let derive = |secret: &Secret| {
            let (extracted, info) = (salt.extract(secret.expose().as_bytes()), [&[format][..]]);
            LessSafeKey::new(UnboundKey::from(extracted.expand(&info, &AES_256_GCM).expect("one hash of output")))
        };
        (!self.0.is_empty()).then(|| Seal { format, keys: self.0.iter().map(derive).collect() })
    }

    /// Like [`Self::seal`], for a `feature` that cannot work without a key. A missing key is a config error.
    pub fn require(&self, kind: &str, format: u8, feature: &str) -> Result<Seal> {
        self.seal(kind, format).ok_or_else(|| {
            Error::usage(format!("{feature} needs `state_key`, which encrypts what it stores")).with_remedy(format!(
                "add `state_key = \"${{OREFINE_STATE_KEY}}\"` at the top of the config, and set that variable to \
                 {HOW_TO_MAKE_ONE}"
            ))
        })
    }
}

/// Encrypts and decrypts one kind of state. Nonces are random, so one `Seal` is safe for about four billion values.
#[derive(Clone)]
pub struct Seal {
    format: u8,
    /// The first key encrypts. All are tried for decrypting.
    keys: Vec<LessSafeKey>,
}

/// Why a value cannot be opened. It prints as the end of a sentence about the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SealFault {
    TooShort,
    OtherFormat { found: u8, known: u8 },
    OtherKeyOrDamaged,
}

impl Seal {
    /// `place` says where the value belongs, such as its record's key. It opens only with the same `place`, so no
    /// value can be passed off as another.
    pub fn seal(&self, place: impl AsRef<[u8]>, content: &[u8]) -> Vec<u8> {
        let nonce = random_bytes::<NONCE_LEN>();
        let mut sealed = Vec::with_capacity(1 + NONCE_LEN + content.len() + AES_256_GCM.tag_len());
        sealed.push(self.format);
        sealed.extend_from_slice(&nonce);
        sealed.extend_from_slice(content);
        let (nonce, content) = (Nonce::assume_unique_for_key(nonce), &mut sealed[1 + NONCE_LEN..]);
        let tag = self.keys[0].seal_in_place_separate_tag(nonce, Aad::from(place), content);
        sealed.extend_from_slice(tag.expect("a value is far below the cipher's limit").as_ref());
        sealed
    }

    /// Opens what was sealed under the current key or an old one.
    pub fn open(&self, place: impl AsRef<[u8]>, sealed: &[u8]) -> Result<Vec<u8>, SealFault> {
        let (&[found, nonce @ ..], encrypted) =
            sealed.split_first_chunk::<{ 1 + NONCE_LEN }>().ok_or(SealFault::TooShort)?;
        if found != self.format {
            return Err(SealFault::OtherFormat { found, known: self.format });
        }
        let open = |key: &LessSafeKey| {
            let (mut content, nonce) = (encrypted.to_vec(), Nonce::assume_unique_for_key(nonce));
            let length = key.open_in_place(nonce, Aad::from(place.as_ref()), &mut content).ok()?.len();
            content.truncate(length);
            Some(content)
        };
        self.keys.iter().find_map(open).ok_or(SealFault::OtherKeyOrDamaged)
    }
}

impl fmt::Display for SealFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooShort => f.write_str("is too short"),
            Self::OtherFormat { found, known } => write!(f, "has format {found}, and this release reads {known}"),
            Self::OtherKeyOrDamaged => f.write_str("was written under another key, or is damaged"),
        }
    }
}

/// Bytes from the system's secure source.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    generate(&SystemRandom::new()).expect("the system has random numbers").expose()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(letters: &str) -> Result<StateKeys> {
        let secrets: Vec<_> = letters.chars().map(|letter| Secret::new(letter.to_string().repeat(32))).collect();
        StateKeys::new(secrets.first(), secrets.get(1..).unwrap_or_default())
    }

    fn seal(letters: &str, kind: &str) -> Seal {
        keys(letters).unwrap().seal(kind, 1).unwrap()
    }

    #[test]
    fn a_value_opens_only_in_its_place_as_its_kind_and_under_its_key() {
        let sealed = seal("a", "kind").seal("here", b"value");
        assert_eq!(seal("a", "kind").open("here", &sealed).unwrap(), b"value");
        for (letters, kind, place) in [("b", "kind", "here"), ("a", "other", "here"), ("a", "kind", "there")] {
            assert_eq!(seal(letters, kind).open(place, &sealed), Err(SealFault::OtherKeyOrDamaged));
        }
        assert_eq!(seal("a", "kind").open("here", &sealed[..5]), Err(SealFault::TooShort));
    }

    #[test]
    fn old_keys_open_and_never_seal() {
        let rotated = seal("cba", "kind");
        assert!(rotated.open("", &seal("a", "kind").seal("", b"")).is_ok());
        assert!(seal("c", "kind").open("", &rotated.seal("", b"")).is_ok());
    }

    #[test]
    fn a_missing_or_weak_key_is_a_config_error() {
        let missing = keys("").unwrap().require("kind", 1, "the journal").err().unwrap();
        assert!(missing.code().is_none() && missing.cause().starts_with("the journal needs `state_key`"));
        assert!(StateKeys::new(Some(&Secret::new("short")), &[]).is_err());
        assert!(StateKeys::new(None, &[Secret::new("a".repeat(32))]).is_err());
    }
}
