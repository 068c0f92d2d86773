//! What is stored about one plugin's state, beside its entries.

use std::collections::{BTreeMap, BTreeSet};

use orefine_model::settings::Secret;
use orefine_model::{Namespace, OnOffsets, Result, Scn, Seal, StateKeys, StateRecord, TableId};
use serde::{Deserialize, Serialize};

use super::cipher::unreadable;

/// State is valid only at the position where it was stored, so `offsets set` deletes these records. A plugin's entries
/// then become garbage.
pub const STATE: Namespace = Namespace { on_offsets_set: OnOffsets::Delete, ..Namespace::small("plugins/state") };

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MemoryRecord {
    pub plugin: String,
    /// What the names of its entries start with. It is random, and new whenever the state is built anew.
    pub id: u64,
    /// The state's own secret, sealed, in hex.
    pub secret: String,
    /// A digest of the plugin's name, its config and the version that it declares.
    pub recipe: String,
    pub feeds: BTreeMap<TableId, Feed>,
    pub status: MemoryStatus,
    /// Watched tables that are new to the pipeline, and whose snapshots have not begun. Until then, transactions that
    /// were already open when the table was added may have been mined only in part.
    pub awaits_snapshots: BTreeSet<TableId>,
}

/// A table that the state is made from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Feed {
    /// The table itself or, for an output table, the captured one that it is made from.
    pub source: TableId,
    /// A digest of what earlier plugins do to it.
    pub upstream: String,
    /// The identities of its key's columns.
    pub key: Vec<u32>,
    pub is_watched: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryStatus {
    /// It matches the position. It was built from the tables as of this SCN, or else began empty.
    Current { filled_at: Scn },
    /// The plugin has been given a commit that the state already included. It is rebuilt once the stream is past
    /// `filled_at`.
    Overlapping { filled_at: Scn },
    /// It must be built anew before the plugin runs.
    Stale {
        not_before: Scn,
        /// The plugin or what it is given has changed, so its output tables are sent whole.
        is_new: bool,
    },
}

/// The seal of the states' own secrets.
pub fn root_seal(keys: &StateKeys) -> Result<Seal> {
    keys.require("plugin state", STATE.format() as u8, "a plugin that keeps state")
}

impl MemoryRecord {
    pub fn to_record(&self) -> StateRecord {
        STATE.record_at(STATE.key(&self.plugin), self)
    }

    pub fn open_secret(&self, seal: &Seal) -> Result<Secret> {
        let opened = seal.open(self.id.to_be_bytes(), &const_hex::decode(&self.secret).unwrap_or_default());
        let opened = opened.map_err(|fault| unreadable("the key", fault).at(format_args!("plugin `{}`", self.plugin)));
        Ok(Secret::new(String::from_utf8_lossy(&opened?)))
    }

    /// Without a seal, the record must not be stored.
    pub fn set_secret(&mut self, seal: Option<&Seal>, secret: &Secret) {
        let sealed = seal.map(|seal| seal.seal(self.id.to_be_bytes(), secret.expose().as_bytes()));
        self.secret = const_hex::encode(sealed.unwrap_or_default());
    }

    pub fn invalidate(&mut self, scn: Scn, has_changed: bool) {
        self.status = match self.status {
            MemoryStatus::Stale { not_before, is_new } => {
                MemoryStatus::Stale { not_before: not_before.max(scn), is_new: is_new || has_changed }
            }
            _ => MemoryStatus::Stale { not_before: scn, is_new: has_changed },
        };
    }

    pub fn is_fed_by(&self, source: TableId) -> bool {
        self.feeds.values().any(|feed| feed.source == source)
    }
}
