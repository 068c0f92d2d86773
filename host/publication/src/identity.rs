//! How a table's rows are told apart downstream.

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

/// Rows that are sent under equal identities get equal key bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub address: Address,
    /// A digest of the source columns that the key's values are made from, and of what plugins do to them.
    pub key_values: String,
    /// If `key_values` changes with each build of a plugin: a digest of the keys that sample rows get.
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
    /// The one field of a key that is the row's ROWID.
    pub const ROW_ID: &str = "ROWID";

    pub(crate) fn is_keyed_by_row_id(&self) -> bool {
        self.key == [Self::ROW_ID]
    }

    pub(crate) fn key_text(&self) -> String {
        if self.key.is_empty() { "none".into() } else { format!("({})", self.key.join(", ")) }
    }
}
