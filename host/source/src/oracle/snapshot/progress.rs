//! How far each table's snapshot has come, as state records.

use orefine_model::{
    Code, ColumnId, Error, Namespace, Result, RowId, Scn, StateRecord, StoredState, TableId, TableName,
};
use serde::{Deserialize, Serialize};

use super::ranges::Unread;
use super::seal::SnapshotSeal;
use super::storage::Segments;
use crate::oracle::sql::KeyPosition;

/// Format 1 differs only within the sealed [`Place`].
pub const PROGRESS_STATE: Namespace = Namespace { formats: 1..=2, ..Namespace::small("snapshot") };
pub const PAUSE_STATE: Namespace = Namespace::small("snapshot-paused");

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableProgress {
    pub table: TableName,
    pub is_done: bool,
    pub rows: u64,
    /// Whether a signal asked for it, so that it goes on whatever the mode.
    pub is_requested: bool,
    /// No chunk is read as of an earlier SCN.
    pub not_before: Scn,
    /// Transactions that began by this SCN may have been mined only in part, so the snapshot waits for their end.
    pub awaits_transactions_through: Option<Scn>,
    /// Whether the table's commits up to the first chunk's SCN are left out.
    pub suppresses: bool,
    /// The first chunk's SCN. A keyless table keeps it throughout.
    pub first_scn: Option<Scn>,
    /// [`Place`], sealed.
    pub sealed: Option<String>,
}

/// The part of the progress that holds a row's values.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    /// A signal's or the config's `where`, as it was at the start.
    pub condition: Option<String>,
    /// The key that `after` is a value of.
    pub key: Vec<ColumnId>,
    pub after: Option<KeyPosition>,
    /// In place of `after`, if the table is read by ranges of ROWID.
    #[serde(default)]
    pub unread: Option<Unread>,
    /// What those ROWIDs belong to, if the table has a key and is therefore read as of many SCNs.
    #[serde(default)]
    pub segments: Option<Segments>,
}

impl Place {
    /// Format 1 kept a keyless table's last ROWID in `after`. `None` if the place makes no sense.
    fn upgraded(mut self) -> Option<Self> {
        if let Some(after) = self.after.take_if(|_| self.key.is_empty()) {
            let [row_id] = &after[..] else { return None };
            self.unread = Some(Unread::above(RowId::parse(row_id.as_bytes())?.into()));
        }
        self.after.as_ref().is_none_or(|after| after.len() == self.key.len()).then_some(self)
    }
}

impl TableProgress {
    pub fn new(table: &TableName) -> Self {
        Self {
            table: table.clone(),
            is_done: false,
            rows: 0,
            is_requested: false,
            not_before: Scn(0),
            awaits_transactions_through: None,
            suppresses: false,
            first_scn: None,
            sealed: None,
        }
    }

    pub fn to_record(&self, id: TableId) -> StateRecord {
        PROGRESS_STATE.record_at(key(id), self)
    }

    pub fn suppressed_through(&self) -> Scn {
        if self.suppresses { self.first_scn.unwrap_or(Scn(u64::MAX)) } else { Scn(0) }
    }
}

pub fn key(id: TableId) -> String {
    PROGRESS_STATE.key(id.0)
}

pub fn paused_record(is_paused: bool) -> StateRecord {
    if is_paused { PAUSE_STATE.record(&true) } else { StateRecord::deletion(PAUSE_STATE.name) }
}

pub fn is_paused(state: &StoredState) -> Result<bool> {
    Ok(PAUSE_STATE.read(state)?.unwrap_or(false))
}

fn read_progress(state: &StoredState, key: &str) -> Result<Option<TableProgress>> {
    state.read(
        key,
        state
            .format_of(key)
            .filter(|format| PROGRESS_STATE.formats.contains(format))
            .unwrap_or(PROGRESS_STATE.format()),
    )
}

/// Each table's record under its key, or why it cannot be used.
pub fn read_each<'a>(
    state: &'a StoredState,
    seal: &'a SnapshotSeal,
) -> impl Iterator<Item = (&'a String, Result<(TableId, TableProgress, Place)>)> {
    let read = move |key: &str| {
        let progress = read_progress(state, key)?;
        let decoded = progress.and_then(|progress| {
            let id = TableId(key.split_once('/')?.1.parse().ok()?);
            let place = if progress.is_done { Place::default() } else { seal.open(key, progress.sealed.as_deref()?)? };
            Some((id, progress, place.upgraded()?))
        });
        decoded.ok_or_else(|| {
            Error::new(Code::CORRUPTION, format!("the stored state `{key}` is not a valid snapshot position"))
                .with_remedy(
                    "if `state_key` has changed, put the old one in `old_state_keys`; or else restore the state, or \
                     run `orefine offsets set`, after which the table is read again",
                )
        })
    };
    PROGRESS_STATE.keys(state).map(move |key| (key, read(key)))
}

/// The snapshots of a pipeline, for people to read.
#[derive(Debug, Serialize)]
pub struct SnapshotStatus {
    pub is_paused: bool,
    pub tables_done: usize,
    /// With the rows sent so far.
    pub unfinished: Vec<(String, u64)>,
}

pub fn snapshot_status(state: &StoredState) -> Result<SnapshotStatus> {
    let keys = PROGRESS_STATE.keys(state);
    let all = keys.filter_map(|key| read_progress(state, key).transpose()).collect::<Result<Vec<_>>>()?;
    let unfinished = all.iter().filter(|progress| !progress.is_done);
    let unfinished: Vec<_> = unfinished.map(|progress| (progress.table.to_string(), progress.rows)).collect();
    Ok(SnapshotStatus { is_paused: is_paused(state)?, tables_done: all.len() - unfinished.len(), unfinished })
}

#[cfg(test)]
mod tests {
    use orefine_model::StateKeys;
    use orefine_model::settings::Secret;

    use super::*;
    use crate::oracle::snapshot::RowAddress;

    /// Each letter stands for a secret, the current one first.
    fn seal(letters: &str, guid: &str) -> SnapshotSeal {
        let secrets: Vec<_> = letters.chars().map(|letter| Secret::new(letter.to_string().repeat(32))).collect();
        SnapshotSeal::with_guid(&StateKeys::new(secrets.first(), secrets.get(1..).unwrap_or_default()).unwrap(), guid)
    }

    #[test]
    fn a_position_opens_only_under_its_state_key_or_without_one_for_its_database() {
        let place = Place { key: vec![ColumnId(1)], after: Some(vec!["ada@example.org".into()]), ..Place::default() };
        for (closing, opening, failing) in [
            (seal("a", "A1"), seal("ba", "B2"), [seal("", "A1"), seal("b", "A1")]),
            (seal("", "A1"), seal("a", "A1"), [seal("", "B2"), seal("a", "B2")]),
        ] {
            let sealed = Some(closing.close(&key(TableId(3)), &place));
            let record =
                TableProgress { sealed, ..TableProgress::new(&TableName::new("HR", "STAFF")) }.to_record(TableId(3));
            let text = String::from_utf8(record.value.clone().unwrap()).unwrap();
            assert!(!text.contains("ada@") && !text.contains(&const_hex::encode("ada@")));

            let state = StoredState::from_iter([record]);
            let read = |seal: &SnapshotSeal| read_each(&state, seal).next().unwrap().1;
            assert!(read(&opening).is_ok_and(|(id, _, read)| id == TableId(3) && read.after == place.after));
            assert!(failing.iter().all(|seal| read(seal).err().unwrap().code() == Some(Code::CORRUPTION)));
        }
    }

    /// Both are from a keyless table of the simulator, whose rows lie four to a block from block 128 on.
    #[test]
    fn a_keyless_tables_progress_opens_in_every_format() {
        for (format, rows) in [(1, 20), (2, 32)] {
            let path = format!("tests/fixtures/snapshot-progress/format-{format}.json");
            let record = std::fs::read(xtask::process::root().join(path)).unwrap();
            let state = StoredState::from_iter([StateRecord { key: key(TableId(2)), value: Some(record) }]);
            let seal = seal("a", "499602D2000000000000000000000001");
            let (_, progress, place) = read_each(&state, &seal).next().unwrap().1.unwrap();
            assert_eq!((progress.rows, place.after), (rows, None));
            let [unread] = place.unread.unwrap().ranges()[..] else { panic!("one range is unread") };
            let last_block = if format == 1 { "AAAACE" } else { "AAAACH" };
            assert_eq!((&unread.after.to_text()[9..15], unread.through), (last_block, RowAddress::HIGHEST));
        }
    }
}
