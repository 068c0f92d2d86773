//! What the database writes to redo, and whether that is enough to capture every change.

use orefine_model::{Error, Result, TableName};

use super::{Container, ListedTable, Listing};
use crate::oracle::codes::LOGGING_OFF;
use crate::oracle::fault::Attempt;
use crate::oracle::session::{Fields, Session};
use crate::oracle::sql::{self, advice::Advice};

/// Which columns redo has of an updated row, besides those that changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Supplemental {
    #[default]
    Off,
    /// None, but LogMiner can put a row's pieces together.
    Minimal,
    Key,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Logging {
    pub is_archiving: bool,
    pub is_forced: bool,
    pub supplemental: Supplemental,
}

impl Supplemental {
    /// Reads a row that begins with the flags for minimal, primary key and all-column logging.
    fn of_flags(row: Fields<'_>) -> Attempt<Self> {
        Ok(match (row.text(0)?, row.text(1)?, row.text(2)?) {
            (_, _, "YES") => Self::All,
            (_, "YES", _) => Self::Key,
            ("YES" | "IMPLICIT", ..) => Self::Minimal,
            _ => Self::Off,
        })
    }

    pub(super) fn of_log_group(kind: &str) -> Self {
        match kind {
            "ALL COLUMN LOGGING" => Self::All,
            "PRIMARY KEY LOGGING" => Self::Key,
            _ => Self::Off,
        }
    }

    /// What a table's updates lack at this level, unless it is enough.
    pub fn shortfall(self, reselects: bool) -> Option<&'static str> {
        match self {
            Self::All => None,
            Self::Key if reselects => None,
            Self::Key => Some("only the key is logged, so updates lack the columns that they leave alone"),
            Self::Off | Self::Minimal => Some("no supplemental logging, so updates do not say which row they change"),
        }
    }
}

impl Logging {
    pub(super) fn of_database(session: &Session) -> Attempt<Self> {
        session.row(sql::LOGGING, |row| {
            Ok(Self {
                supplemental: Supplemental::of_flags(row)?,
                is_archiving: row.text(3)? == "ARCHIVELOG",
                is_forced: row.text(4)? == "YES",
            })
        })
    }

    /// The ids of the PDBs that force logging by themselves.
    pub(super) fn forcing_pdbs(session: &Session) -> Attempt<Vec<u32>> {
        session.rows(sql::PDBS_WITH_FORCE_LOGGING, &[], |row| row.number(0))
    }

    /// Adds the settings of the PDB that the session is in. A PDB can log more than its CDB, and never less.
    pub(super) fn with_those_of_pdb(self, session: &Session, is_forcing: bool) -> Attempt<Self> {
        let own = session.row(sql::PDB_SUPPLEMENTAL_LOGGING, Supplemental::of_flags)?;
        Ok(Self { is_forced: self.is_forced || is_forcing, supplemental: self.supplemental.max(own), ..self })
    }
}

impl Listing {
    /// The settings that hold for every captured table: the least of those of their containers.
    pub fn least_logging(&self) -> Logging {
        let is_in_use = |container: &&Container| self.has_tables_in(container);
        let contents = self.containers.iter().filter(is_in_use).filter_map(|container| container.contents.as_ref());
        let least = |left: Logging, right: Logging| Logging {
            is_forced: left.is_forced && right.is_forced,
            supplemental: left.supplemental.min(right.supplemental),
            ..left
        };
        contents.map(|contents| contents.logging).reduce(least).unwrap_or(self.logging)
    }

    /// Fails if changes can be missing from redo, or be unreadable in it.
    pub fn require_logging(&self) -> Result<()> {
        let cause = match self.least_logging() {
            Logging { is_archiving: false, .. } => "the database does not archive its logs, so redo can be overwritten",
            // A closed PDB writes nothing, and its own settings are not known until it opens.
            _ if self.tables.is_empty() => return Ok(()),
            Logging { supplemental: Supplemental::Off, .. } => {
                "supplemental logging is off for the database, so LogMiner can leave rows out"
            }
            Logging { is_forced: false, .. } => "force logging is off, so direct-path loads can bypass redo",
            _ => return Ok(()),
        };
        Err(Error::new(LOGGING_OFF, cause).with_remedy("run `orefine check`, which prints the SQL that turns it on"))
    }
}

impl ListedTable {
    /// Fails if redo lacks columns that the table's updates need.
    pub fn require_logging(&self, name: &TableName, reselects: bool) -> Result<()> {
        let Some(cause) = self.supplemental.shortfall(reselects) else { return Ok(()) };
        let statement = Advice::default().log_all_columns(name).concat();
        Err(Error::new(LOGGING_OFF, cause).in_table(name).with_remedy(format!("exclude the table, or run {statement}")))
    }
}
