//! The containers that a session sees. A non-CDB counts as one.

use orefine_model::settings::TableFilter;
use orefine_model::{CharacterSets, Scn, TableName};

use super::logging::Logging;
use crate::oracle::fault::{Attempt, Class, OracleFault};
use crate::oracle::session::Session;
use crate::oracle::site::ContainerScope;
use crate::oracle::sql;

const SEED: u32 = 2;

#[derive(Clone, Debug, Default)]
pub struct Container {
    /// 0 outside a CDB.
    pub id: u32,
    pub uid: u64,
    pub name: Option<String>,
    pub is_open: bool,
    pub guid: String,
    /// Where a PDB was last opened with RESETLOGS, after a flashback or a recovery. 0 if it never was.
    pub reset_at: Scn,
    /// Read only if the container is open and can hold a captured table.
    pub contents: Option<Contents>,
}

#[derive(Clone, Debug)]
pub struct Contents {
    pub character_sets: CharacterSets,
    pub highest_object: u64,
    /// The database's settings, with what a PDB adds to them.
    pub logging: Logging,
}

impl Container {
    /// The containers, and whether `CONTAINER_DATA` hides some. Every CDB has a seed PDB, so if the root shows no seed,
    /// some are hidden.
    pub(super) fn read_all(session: &Session, scope: ContainerScope) -> Attempt<(Vec<Self>, bool)> {
        let resets = match scope {
            ContainerScope::NonCdb => Vec::new(),
            _ => session.rows(sql::PDB_RESETS, &[], |row| Ok((row.number::<u32>(0)?, row.scn(1)?)))?,
        };
        let mut containers = session.rows(sql::CONTAINERS, &[], |row| {
            let id = if scope == ContainerScope::NonCdb { 0 } else { row.number(0)? };
            Ok(Self {
                id,
                uid: row.number(1)?,
                name: Some(row.string(2)?).filter(|_| scope != ContainerScope::NonCdb),
                is_open: row.text(3)?.starts_with("READ"),
                guid: row.string(4)?,
                reset_at: resets.iter().find(|reset| reset.0 == id).map_or(Scn(0), |reset| reset.1),
                contents: None,
            })
        })?;
        let hides_some = scope == ContainerScope::Root && containers.iter().all(|container| container.id != SEED);
        containers.retain(|container| match scope {
            ContainerScope::Pdb(own) => container.id == own,
            _ => container.id != SEED,
        });
        if containers.is_empty() {
            return Err(OracleFault::new(Class::Refused, "the session sees no row in V$CONTAINERS"));
        }
        Ok((containers, hides_some))
    }

    pub fn is_pdb(&self) -> bool {
        self.id > SEED
    }

    /// Whether a pattern can match in this container. The login needs no access to the others.
    pub fn may_match(&self, filter: &TableFilter) -> bool {
        self.name.as_ref().is_none_or(|name| filter.may_match_container(name))
    }

    pub(super) fn table(&self, owner: String, table: String) -> TableName {
        TableName { container: self.name.clone(), owner, table }
    }

    /// Whether two readings show the same container in the same state.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        (self.id, &self.name, self.is_open, &self.guid, self.reset_at)
            == (other.id, &other.name, other.is_open, &other.guid, other.reset_at)
    }
}

impl Contents {
    /// The session is in the container.
    pub(super) fn read(session: &Session, logging: Logging) -> Attempt<Self> {
        let character_sets = session.row(sql::CHARACTER_SETS, |row| {
            Ok(CharacterSets { database: row.string(0)?, national: row.string(1)?, time_zone: row.string(2)? })
        })?;
        Ok(Self { character_sets, highest_object: session.row(sql::HIGHEST_OBJECT, |row| row.number(0))?, logging })
    }
}
