//! How consumers identify a table's rows: by topic and by message key.

use serde::{Deserialize, Serialize};

/// The sink's part of an [`Identity`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Address {
    /// Where rows go unless a plugin routes them.
    pub topic: String,
    /// The format, and how a record names its schema.
    pub format: String,
    /// Each field of the key, with the way that it is encoded. It is empty for a null key.
    pub key: Vec<String>,
    /// A digest of the key's schema. A key begins with the schema's id, so any change to it changes every key.
    pub key_schema: String,
}

/// All that decides a row's topic and key bytes. If two identities are equal, the same row gets the same key under
/// both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub address: Address,
    /// A digest of the source columns that the key's values are made from, and of what plugins do to them.
    pub key_values: String,
    /// A digest of the keys that some sample rows get. It is set if `key_values` changes with every build of a plugin,
    /// to show whether a new build really makes different keys.
    pub key_sample: Option<String>,
}

impl Identity {
    /// Why a row that was sent under `self` would get other key bytes under `new`.
    pub(crate) fn key_change(&self, new: &Self) -> Option<String> {
        let (before, after) = (&self.address, &new.address);
        if before.format != after.format {
            Some(format!("the format would change from {} to {}", before.format, after.format))
        } else if before.key != after.key {
            Some(format!("the key would change from {} to {}", before.key_text(), after.key_text()))
        } else if self.key_values != new.key_values && (self.key_sample.is_none() || self.key_sample != new.key_sample)
        {
            Some(format!("the same rows would get other values in the key {}", after.key_text()))
        } else if before.key_schema != after.key_schema {
            Some("the key's schema would change in a name, a default, a type or in allowing NULL".into())
        } else {
            None
        }
    }
}

impl Address {
    /// The name that stands in [`Self::key`] for a key that is the row's ROWID.
    pub const ROW_ID: &str = "ROWID";

    pub(crate) fn is_keyed_by_row_id(&self) -> bool {
        self.key == [Self::ROW_ID]
    }

    pub(crate) fn key_text(&self) -> String {
        if self.key.is_empty() { "none".into() } else { format!("({})", self.key.join(", ")) }
    }
}
