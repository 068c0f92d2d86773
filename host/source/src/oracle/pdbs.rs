//! Tells a PDB that was flashed back, recovered or replaced from the one whose changes were sent.
//!
//! None of these changes the CDB's identity or leaves a row in redo, yet each changes the tables' contents.

use std::collections::BTreeMap;

use orefine_model::settings::TableFilter;
use orefine_model::{Error, Namespace, Result, Scn, StateRecord, StoredState};
use serde::{Deserialize, Serialize};

use super::catalog::{Container, Listing};
use super::codes::OTHER_DATABASE;

/// The PDBs that have had captured tables, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pdbs(BTreeMap<String, PdbIdentity>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PdbIdentity {
    container: u32,
    /// The GUID itself is not stored, since it seals the progress of snapshots.
    guid_digest: String,
    reset_at: Scn,
}

impl PdbIdentity {
    fn of(pdb: &Container) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, format!("orefine PDB {}", pdb.guid).as_bytes());
        Self { container: pdb.id, guid_digest: const_hex::encode(&digest.as_ref()[..16]), reset_at: pdb.reset_at }
    }
}

impl Pdbs {
    pub const STATE: Namespace = Namespace::small("pdbs");

    /// Those that are stored and that the patterns can still match.
    pub fn read(state: &StoredState, filter: &TableFilter) -> Result<Self> {
        let mut pdbs: Self = Self::STATE.read(state)?.unwrap_or_default();
        pdbs.0.retain(|name, _| filter.may_match_container(name));
        Ok(pdbs)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_record(&self) -> StateRecord {
        Self::STATE.record(self)
    }

    /// Adds the listing's new PDBs, and returns whether there were any. Redo will be read from `position` on.
    pub fn add_new(&mut self, listing: &Listing, position: Scn) -> Result<bool> {
        let count = self.0.len();
        for pdb in listing.containers.iter().filter(|container| container.is_pdb() && listing.has_tables_in(container))
        {
            let name = pdb.name.clone().unwrap_or_default();
            if self.0.contains_key(&name) {
                continue;
            }
            if position < pdb.reset_at {
                return Err(was_reset(&name, pdb.reset_at));
            }
            self.0.insert(name, PdbIdentity::of(pdb));
        }
        Ok(self.0.len() > count)
    }

    /// Fails unless each known PDB is still the same one. One that is gone has no more changes, so it may be missing.
    pub fn expect_same(&self, listing: &Listing) -> Result<()> {
        for (name, known) in &self.0 {
            let is_in_its_place = |pdb: &&Container| pdb.name.as_ref() == Some(name) || pdb.id == known.container;
            for found in listing.containers.iter().filter(is_in_its_place).map(PdbIdentity::of) {
                if (found.container, &found.guid_digest) != (known.container, &known.guid_digest) {
                    return Err(stop(format!("the PDB {name} was replaced by a clone, a copy or another PDB")));
                }
                if found.reset_at > known.reset_at {
                    return Err(was_reset(name, found.reset_at));
                }
            }
        }
        Ok(())
    }
}

fn was_reset(name: &str, scn: Scn) -> Error {
    stop(format!("the PDB {name} was flashed back or recovered: it is in an incarnation that began at SCN {scn}"))
}

fn stop(cause: String) -> Error {
    Error::new(OTHER_DATABASE, cause).with_remedy(
        "its tables may differ from what was sent: run `orefine offsets set --now`, then `orefine verify --repair`",
    )
}
