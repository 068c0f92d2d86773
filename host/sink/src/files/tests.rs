use std::fs;
use std::path::{Path, PathBuf};

use apache_avro::types::Value as Avro;
use orefine_model::*;
use tempfile::TempDir;

use super::names_in;
use crate::testing::*;
use crate::{SinkConfig, SinkContext, codes};

struct Folder(TempDir, SinkConfig);

impl Folder {
    fn new(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config = config(&format!("format = 'flat'\n[files]\ndir = '.'\n{settings}"));
        config.resolve_paths(folder.path());
        Self(folder, config)
    }

    fn start(&self) -> (Box<dyn Sink>, StoredState) {
        let mut sink = crate::open(&self.1, &context()).unwrap();
        let state = sink.recover(&Stop::default()).unwrap();
        (sink, state)
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    /// The first field of each row, file by file.
    fn ids(&self) -> Vec<Vec<i64>> {
        let mut names = names_in(&self.path("erp.HR.STAFF")).unwrap();
        names.sort();
        let id = |row| match row {
            Ok(Avro::Record(fields)) if let Avro::Long(id) = fields[0].1 => id,
            other => panic!("{other:?}"),
        };
        let open = |name| fs::File::open(self.path("erp.HR.STAFF").join(name)).unwrap();
        names.iter().map(|name| apache_avro::Reader::new(open(name)).unwrap().map(id).collect()).collect()
    }

    /// What a crash at this moment would leave.
    fn crashed(&self) -> Self {
        fn copy(from: &Path, to: &Path) {
            if from.is_file() {
                fs::copy(from, to).unwrap();
                return;
            }
            fs::create_dir_all(to).unwrap();
            names_in(from).unwrap().iter().for_each(|name| copy(&from.join(name), &to.join(name)));
        }
        let crashed = Self::new("");
        copy(self.0.path(), crashed.0.path());
        crashed
    }
}

const NEVER_ROLL: &str = "roll_after = '1d'";

fn deliver(sink: &mut Box<dyn Sink>, batches: &[Batch]) -> Result<()> {
    sink.deliver(batches, &Stop::default())
}

#[test]
fn a_crash_before_the_manifest_is_renamed_leaves_the_last_commit() {
    let folder = Folder::new(NEVER_ROLL);
    let (mut sink, _) = folder.start();
    deliver(&mut sink, &[insert(1), insert(2)]).unwrap();
    let manifest = fs::read(folder.path(".orefine/erp/manifest.json")).unwrap();

    deliver(&mut sink, &[insert(3), Batch { events: vec![Event::new("ddl", None, "")], ..insert(4) }]).unwrap();
    assert!(folder.ids().is_empty());

    let (before, after) = (folder.crashed(), folder.crashed());
    fs::write(before.path(".orefine/erp/manifest.json"), manifest).unwrap();
    assert_eq!(stored_scn(&before.start().1), Some(2));
    assert_eq!(before.ids(), [[1, 2]]);
    assert!(!before.path("erp.__ops").exists());
    assert_eq!(stored_scn(&after.start().1), Some(4));
    assert_eq!(after.ids(), [[1, 2, 3, 4]]);
    let event = fs::read_to_string(after.path("erp.__ops/erp-000000000002.jsonl")).unwrap();
    assert!(event.contains(r#""resume_scn":3"#) && event.contains(r#""kind":"ddl""#), "{event}");
}

#[test]
fn a_failed_delivery_leaves_nothing_of_itself() {
    let folder = Folder::new("max_record_size = '1MiB'");
    let (mut sink, _) = folder.start();
    let documents = table(&[("SCAN", DataType::Lob(LobKind::Blob))]);
    let row = |id: u64, size| {
        batch(
            &documents,
            id,
            &[(&[], &[number(&id.to_string()), Cell::Value(Value::Lob(&Lob::inline(vec![0; size])))])],
        )
    };
    deliver(&mut sink, &[row(1, 9)]).unwrap();
    let outcome = deliver(&mut sink, &[row(2, 900_000), row(3, 2_000_000)]);
    assert_stops(outcome, codes::RECORD_TOO_LARGE, "`SCAN`, holds 2000000 bytes");
    drop(sink);
    assert_eq!(folder.ids(), [[1]]);
    assert_eq!(stored_scn(&folder.start().1), Some(1));
}

#[test]
fn each_schema_has_files_of_its_own_in_order() {
    for compression in ["none", "deflate", "snappy", "zstd"] {
        let folder = Folder::new(&format!("{NEVER_ROLL}\ncompression = '{compression}'"));
        let (mut sink, _) = folder.start();
        let wider =
            batch(&Table { version: 2, ..table(&[("NAME", DataType::TEXT)]) }, 2, &[(&[], &[number("2"), text("b")])]);
        let same_schema = batch(&Table { version: 3, ..table(&[]) }, 4, &[(&[], &[number("4")])]);
        deliver(&mut sink, &[insert(1), wider, insert(3), same_schema]).unwrap();
        sink.close().unwrap();
        assert_eq!(folder.ids(), [vec![1], vec![2], vec![3, 4]]);
    }
}

#[test]
fn a_file_appears_while_the_pipeline_is_idle() {
    let folder = Folder::new("roll_after = '300ms'");
    let (mut sink, _) = folder.start();
    deliver(&mut sink, &[insert(1)]).unwrap();
    let appears =
        (0..6000).any(|_| !Stop::default().wait(std::time::Duration::from_millis(10)) && folder.ids() == [[1]]);
    assert!(appears);
}

#[test]
fn there_is_one_writer_at_a_time() {
    let folder = Folder::new("");
    let (mut sink, _) = folder.start();
    assert_stops(
        crate::open(&folder.1, &context()).unwrap().recover(&Stop::default()),
        codes::OTHER_INSTANCE,
        "is writing",
    );
    assert_stops(crate::write_state(&folder.1, &context(), &[]), codes::OTHER_INSTANCE, "is running");
    sink.close().unwrap();
    assert!(!crate::is_running(&folder.1, &context()).unwrap());
}

#[test]
fn files_without_a_checkpoint_stop_unless_the_operator_chose_a_start() {
    let folder = Folder::new("");
    deliver(&mut folder.start().0, &[insert(1)]).unwrap();
    fs::remove_dir_all(folder.path(".orefine")).unwrap();
    assert_stops(deliver(&mut folder.start().0, &[insert(2)]), codes::CHECKPOINT_MISSING, "erp.HR.STAFF");

    let mut sink = crate::open(&folder.1, &SinkContext { has_start_position: true, ..context() }).unwrap();
    sink.recover(&Stop::default()).unwrap();
    deliver(&mut sink, &[insert(2)]).unwrap();
    drop(sink);
    crate::write_state(&folder.1, &context(), &[StateRecord::deletion(Mark::KEY)]).unwrap();
    deliver(&mut folder.start().0, &[insert(3)]).unwrap();
    assert_eq!(folder.ids(), [[1], [2], [3]]);
}

#[test]
fn the_state_log_stays_short_and_damage_to_it_is_corruption() {
    let folder = Folder::new("");
    let (mut sink, _) = folder.start();
    let record = |round: u8| StateRecord { key: "journal/1".into(), value: Some(vec![0xf0 + round; 300_000]) };
    (1..=9).for_each(|round| deliver(&mut sink, &[Batch { state: vec![record(round)], ..insert(1) }]).unwrap());
    drop(sink);
    assert_eq!(Some(&folder.start().1.records["journal/1"]), record(9).value.as_ref());

    let logs: Vec<_> =
        names_in(&folder.path(".orefine/erp")).unwrap().into_iter().filter(|it| it.starts_with("state-")).collect();
    assert_eq!(logs, ["state-2.jsonl"]);
    fs::write(folder.path(".orefine/erp/state-2.jsonl"), "").unwrap();
    assert_stops(crate::read_state(&folder.1, &context()), Code::CORRUPTION, "shorter");
    fs::write(folder.path(".orefine/erp/manifest.json"), "").unwrap();
    assert_stops(crate::read_state(&folder.1, &context()), Code::CORRUPTION, "is empty");
}

#[test]
fn a_signal_comes_again_until_its_receipt_is_stored() {
    assert_signals_resume(&Folder::new("").1);
}
