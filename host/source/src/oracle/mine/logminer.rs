//! The calls to `DBMS_LOGMNR`, and the reading of its rows.

use orefine_model::{DatabaseIdentity, RedoAddress, RedoRow, RowId, Scn, TransactionId, Xid};

use crate::oracle::config::Dictionary;
use crate::oracle::fault::{Attempt, Class, OracleFault};
use crate::oracle::logs::{LogSurvey, RedoLog};
use crate::oracle::session::{Fields, unexpected};
use crate::oracle::site::{ContainerScope, Mining, Site};
use crate::oracle::sql::{self, Bind, column};

const NEW_LIST: u64 = 1;
const ADD_TO_LIST: u64 = 3;
const DDL_DICT_TRACKING: u64 = 8;
const DICT_FROM_ONLINE_CATALOG: u64 = 16;
const DICT_FROM_REDO_LOGS: u64 = 32;
const NO_SQL_DELIMITER: u64 = 64;
const NO_ROWID_IN_STMT: u64 = 2048;

pub struct LogMiner {
    pub mining: Mining,
    pub dictionary: Dictionary,
    /// The logs in the session's list, each with the one file that was added.
    added: Vec<RedoLog>,
    /// The logs as they were asked for, to tell when the list can stay.
    asked: Vec<RedoLog>,
}

impl LogMiner {
    pub fn connect(site: &Site) -> Attempt<Self> {
        let mining = site.mining()?;
        Ok(Self { dictionary: site.dictionary(mining.topology)?, mining, added: Vec::new(), asked: Vec::new() })
    }

    /// Inside a PDB, LogMiner finds the logs of an SCN range by itself.
    fn finds_logs_itself(&self) -> bool {
        matches!(self.mining.facts.scope, ContainerScope::Pdb(_))
    }

    pub fn start(&mut self, site: &Site, logs: &[RedoLog], start: Scn, bound: Scn) -> Attempt<()> {
        if self.asked != logs {
            self.end()?;
            self.added = if self.finds_logs_itself() { logs.to_vec() } else { self.add(logs, &site.source.identity)? };
            self.asked = logs.to_vec();
        }
        let options = match self.dictionary {
            Dictionary::OnlineCatalog => DICT_FROM_ONLINE_CATALOG,
            Dictionary::RedoLogs => DICT_FROM_REDO_LOGS | DDL_DICT_TRACKING,
            Dictionary::None | Dictionary::File => 0,
        };
        let mut binds = vec![start.0.into(), bound.0.into(), (options | NO_SQL_DELIMITER | NO_ROWID_IN_STMT).into()];
        binds.extend(site.config.dictionary_file.as_deref().map(Bind::from));
        let text = if self.dictionary == Dictionary::File { sql::START_MINING_WITH_FILE } else { sql::START_MINING };
        self.mining.session.execute(text, &binds).map_err(|fault| self.blame(fault))
    }

    /// Frees what the session holds on the server.
    pub fn end(&mut self) -> Attempt<()> {
        self.added.clear();
        if std::mem::take(&mut self.asked).is_empty() {
            return Ok(());
        }
        match self.mining.session.execute(sql::END_MINING, &[]) {
            Err(fault) if fault.class == Class::NoMiningSession => Ok(()),
            outcome => outcome,
        }
    }

    /// Fails unless the log can be opened.
    pub fn probe(&mut self, site: &Site, log: &RedoLog) -> Attempt<()> {
        if !self.finds_logs_itself() {
            return self.add(std::slice::from_ref(log), &site.source.identity).map(drop);
        }
        self.start(site, std::slice::from_ref(log), log.first, log.first)
    }

    fn add(&self, logs: &[RedoLog], source: &DatabaseIdentity) -> Attempt<Vec<RedoLog>> {
        let mut added = Vec::new();
        for log in logs {
            added.push(self.add_any_copy(log, if added.is_empty() { NEW_LIST } else { ADD_TO_LIST })?);
        }
        self.confirm(&added, source)?;
        Ok(added)
    }

    fn add_any_copy(&self, log: &RedoLog, option: u64) -> Attempt<RedoLog> {
        let mut failure = "is marked as deleted in the catalog".to_owned();
        for file in &log.files {
            match self.mining.session.execute(sql::ADD_LOG, &[file.path.as_str().into(), option.into()]) {
                Ok(()) => return Ok(RedoLog { files: vec![file.clone()], ..log.clone() }),
                Err(fault) if fault.class == Class::LogUnreadable => failure = cannot_open(&fault),
                Err(fault) => return Err(fault.at(log)),
            }
        }
        Err(OracleFault { class: Class::LogUnreadable, error: log.unavailable(&failure) })
    }

    /// A file can hold another log than the catalog says, and LogMiner would mine it without complaint.
    fn confirm(&self, added: &[RedoLog], source: &DatabaseIdentity) -> Attempt<()> {
        let found = self.mining.session.rows(sql::ADDED_LOGS, &[], |row| {
            let identity = DatabaseIdentity { id: row.number::<u64>(1)?.to_string(), incarnation: row.number(2)? };
            Ok((identity, row.number::<u16>(3)?, row.number::<u32>(4)?))
        })?;
        match added.iter().find(|log| !found.contains(&(source.clone(), log.thread, log.sequence))) {
            None => Ok(()),
            Some(log) if is_online(log) => Err(reused()),
            Some(log) => {
                let error = log.unavailable("is not in its file, which holds another log");
                Err(OracleFault { class: Class::LogUnreadable, error })
            }
        }
    }

    /// Names the log behind a fault that arose while LogMiner was reading.
    pub fn blame(&self, fault: OracleFault) -> OracleFault {
        let is_named = |log: &&RedoLog| log.files.iter().any(|file| fault.error.cause().contains(&file.path));
        match (fault.class, self.added.iter().find(is_named).or(self.added.first())) {
            (Class::LogUnreadable, Some(log)) => OracleFault { error: log.unavailable(&cannot_open(&fault)), ..fault },
            (Class::LogMissing | Class::LogCorrupt, Some(log)) => fault.at(format!("mining from {log}")),
            _ => fault,
        }
    }

    /// Fails if an online log was overwritten while it was read, which LogMiner does not always notice.
    pub fn confirm_not_reused(&self) -> Attempt<()> {
        let mut online = self.added.iter().filter(|log| is_online(log)).peekable();
        if online.peek().is_none() || LogSurvey::still_online(&self.mining.session, online)? {
            Ok(())
        } else {
            Err(reused())
        }
    }

    pub fn memory(&self) -> Attempt<u64> {
        self.mining.session.row(sql::SESSION_MEMORY, |row| row.number(0))
    }
}

fn is_online(log: &RedoLog) -> bool {
    log.files.first().is_some_and(|file| file.is_online)
}

fn reused() -> OracleFault {
    OracleFault::new(Class::Raced, "an online log was reused while it was being mined")
}

fn cannot_open(fault: &OracleFault) -> String {
    format!("is listed in the catalog but cannot be opened ({})", fault.error.cause())
}

/// The columns that tell whether a row is new. Its container is still as reported.
#[inline]
pub fn read_identity(fields: Fields<'_>) -> Attempt<RedoRow<'static>> {
    let rs_id = match fields.bytes(column::RS_ID)? {
        [] => RedoAddress::NONE,
        text => RedoAddress::parse(text).ok_or_else(|| unexpected(column::RS_ID, "redo address"))?,
    };
    let xid = Xid {
        undo_segment: fields.number(column::XIDUSN)?,
        slot: fields.number(column::XIDSLT)?,
        sequence: fields.number(column::XIDSQN)?,
    };
    Ok(RedoRow {
        thread: fields.number(column::THREAD)?,
        rs_id: Some(rs_id),
        ssn: fields.number(column::SSN)?,
        scn: fields.scn(column::SCN)?,
        transaction: TransactionId { container: fields.number(column::SRC_CON_ID)?, xid },
        operation: fields.number(column::OPERATION_CODE)?,
        continues: fields.number::<u8>(column::CSF)? != 0,
        status: fields.number(column::STATUS)?,
        object: fields.number(column::DATA_OBJ)?,
        ..RedoRow::default()
    })
}

/// The other columns, less the time.
#[inline]
pub fn read_content<'a>(fields: Fields<'a>, identity: RedoRow<'a>) -> Attempt<RedoRow<'a>> {
    Ok(RedoRow {
        is_undo: fields.number::<u8>(column::ROLLBACK)? != 0,
        object_version: fields.number(column::DATA_OBJV)?,
        row_id: RowId::parse(fields.bytes(column::ROW_ID)?),
        info: fields.text(column::INFO)?,
        owner: fields.text(column::SEG_OWNER)?,
        table: fields.text(column::TABLE_NAME)?,
        user: fields.text(column::USERNAME)?,
        sql: fields.bytes(column::SQL_REDO)?,
        ..identity
    })
}
