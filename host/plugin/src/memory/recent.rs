//! A cache of the decrypted values that a plugin has read lately, so that reading one again needs no cipher and no
//! disk.

use std::collections::HashMap;

/// The most that each of the two generations holds.
const GENERATION_BYTES: usize = 24 << 20;
/// Roughly what the table and the allocator add to an entry.
const OVERHEAD: usize = 80;

type RecentValues = HashMap<Box<[u8]>, Box<[u8]>>;

/// When the young generation is full it becomes the old one, and what was not read since the last turn is forgotten.
#[derive(Default)]
pub(super) struct Recent {
    young: RecentValues,
    young_bytes: usize,
    old: RecentValues,
}

impl Recent {
    pub fn key(map: u32, parent: &[u8], child: &[u8]) -> Vec<u8> {
        [&map.to_le_bytes()[..], &(parent.len() as u32).to_le_bytes(), parent, child].concat()
    }

    pub fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        if let Some(value) = self.young.get(key) {
            return Some(value.to_vec());
        }
        let value = self.old.remove(key)?;
        self.insert(key, &value);
        Some(value.into())
    }

    pub fn insert(&mut self, key: &[u8], value: &[u8]) {
        let size = key.len() + value.len() + OVERHEAD;
        if self.young_bytes + size > GENERATION_BYTES {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += size;
        self.young.insert(key.into(), value.into());
    }

    pub fn forget(&mut self, key: &[u8]) {
        self.young.remove(key);
        self.old.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_is_read_again_and_forgets_the_rest() {
        let (mut recent, value) = (Recent::default(), vec![0; GENERATION_BYTES / 5]);
        recent.insert(b"hot", b"1");
        for key in 0..20 {
            recent.insert(&[key], &value);
            assert_eq!(recent.get(b"hot").as_deref(), Some(&b"1"[..]));
        }
        assert!(recent.young.len() + recent.old.len() <= 9);
        assert_eq!((recent.get(&[0]).is_some(), recent.get(&[19]).is_some()), (false, true));
    }
}
