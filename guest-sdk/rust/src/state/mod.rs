//! What a plugin remembers: keys and values of its own, in named maps.
//!
//! A plugin asks for state with [`Setup::keep_state`](crate::Setup::keep_state), and says with
//! [`Plan::remember`](crate::Plan::remember) which tables it is made from. The engine encrypts it, commits it with the
//! records, and undoes what a failed call wrote. It may be far larger than the plugin's memory.
//!
//! - Each write belongs to a change, and commits exactly when that does. So write in the order of the changes, and
//!   keep nothing of the state in `self`.
//! - A row can come again as a [`Read`](crate::Operation::Read): from a snapshot, or when the state is built anew.
//! - A [`Truncate`](crate::Operation::Truncate) usually calls for [`Map::clear`].

mod packing;

pub use self::packing::{pack, unpack};
use crate::{Batch, Row, host};

/// A set of entries. It exists while it has any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Map(String);

/// Where an entry is in a [`Map`].
#[derive(Clone)]
pub struct Key(host::StateKey);

impl Key {
    /// A key with no child.
    pub fn new(parent: impl Into<Vec<u8>>) -> Self {
        Self::with_child(parent, Vec::new())
    }

    /// Entries that share a `parent` can be [listed](Map::list) together.
    pub fn with_child(parent: impl Into<Vec<u8>>, child: impl Into<Vec<u8>>) -> Self {
        Self(host::StateKey { parent: parent.into(), child: child.into() })
    }
}

impl Map {
    /// The map that all of the plugin's tables reach by this name, of at most 50 bytes.
    pub fn new(name: &str) -> Self {
        Self(name.to_owned())
    }

    /// The map of this name for the table with this [identity](crate::Table::identity).
    pub fn of_table(name: &str, identity: u32) -> Self {
        Self(format!("{name}.{identity}"))
    }

    /// The value under a key, with all that has been written so far.
    pub fn get(&self, row: &Row<'_>, key: &Key) -> Option<Vec<u8>> {
        row.host().0.state_get(&self.0, std::slice::from_ref(&key.0)).pop().flatten()
    }

    /// The value under each key, in one call to the engine.
    pub fn get_many(&self, batch: &Batch<'_>, keys: impl IntoIterator<Item = Key>) -> Vec<Option<Vec<u8>>> {
        batch.host().state_get(&self.0, &keys.into_iter().map(|key| key.0).collect::<Vec<_>>())
    }

    /// The child and the value of each entry that has this parent, in the order of the children.
    pub fn list(&self, row: &Row<'_>, parent: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
        let entries = row.host().0.state_list(&self.0, parent);
        entries.into_iter().map(|host::StateEntry { child, value }| (child, value)).collect()
    }

    /// Stores a value because of a change. A key and its value may have 512 KiB together.
    pub fn put(&self, row: &Row<'_>, key: &Key, value: &[u8]) {
        let (changes, change) = row.host();
        changes.state_put(change, &self.0, &key.0, value);
    }

    /// Removes an entry, if there is one.
    pub fn delete(&self, row: &Row<'_>, key: &Key) {
        let (changes, change) = row.host();
        changes.state_delete(change, &self.0, &key.0);
    }

    /// Removes all entries at once, however many they are.
    pub fn clear(&self, row: &Row<'_>) {
        let (changes, change) = row.host();
        changes.state_clear(change, &self.0);
    }
}
