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
        self.try_start().unwrap()
    }

    fn try_start(&self) -> Result<(Box<dyn Sink>, StoredState)> {
        let mut sink = crate::open(&self.1, &context())?;
        let state = sink.recover(&Stop::default())?;
        Ok((sink, state))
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
    let folder = Folder::new(&format!("{NEVER_ROLL}\nmax_record_size = '1MiB'"));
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
    assert_eq!(stored_scn(&folder.crashed().start().1), Some(1));
    deliver(&mut sink, &[row(4, 9)]).unwrap();
    drop(sink);
    assert_eq!(folder.ids(), [[1, 4]]);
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
fn files_of_others_stop_a_first_start_unless_the_operator_chose_a_position() {
    let folder = Folder::new("");
    fs::create_dir(folder.path("erp.HR.STAFF")).unwrap();
    fs::write(folder.path("erp.HR.STAFF/earlier.avro"), "").unwrap();
    assert_stops(deliver(&mut folder.start().0, &[insert(1)]), codes::CHECKPOINT_MISSING, "erp.HR.STAFF");
    let tables = insert(1).new_tables;
    assert_stops(folder.start().0.start(&tables, &Stop::default()), codes::CHECKPOINT_MISSING, "erp.HR.STAFF");

    let mut sink = crate::open(&folder.1, &SinkContext { has_start_position: true, ..context() }).unwrap();
    sink.recover(&Stop::default()).unwrap();
    deliver(&mut sink, &[insert(1)]).unwrap();
}

#[test]
fn lost_state_takes_a_command_even_with_a_start_position_in_the_config() {
    let folder = Folder::new("");
    deliver(&mut folder.start().0, &[insert(1)]).unwrap();
    fs::remove_dir_all(folder.path(".orefine")).unwrap();
    let mut sink = crate::open(&folder.1, &SinkContext { has_start_position: true, ..context() }).unwrap();
    assert_stops(sink.recover(&Stop::default()), codes::CHECKPOINT_MISSING, "erp.HR.STAFF");
    let other = [StateRecord::deletion("other")];
    assert_stops(crate::write_state(&folder.1, &context(), &other), codes::CHECKPOINT_MISSING, "is lost");

    crate::write_state(&folder.1, &context(), &[insert(1).mark.to_record()]).unwrap();
    deliver(&mut folder.start().0, &[insert(2)]).unwrap();
    crate::write_state(&folder.1, &context(), &[StateRecord::deletion(Mark::KEY)]).unwrap();
    deliver(&mut folder.start().0, &[insert(3)]).unwrap();
    assert_eq!(folder.ids(), [[1], [2], [3]]);
}

#[test]
fn a_staged_file_is_not_given_up_with_the_manifest() {
    let folder = Folder::new(NEVER_ROLL);
    let (mut sink, _) = folder.start();
    deliver(&mut sink, &[insert(1)]).unwrap();
    let crashed = folder.crashed();
    fs::rename(crashed.path(".orefine/erp/manifest.json"), crashed.path("kept")).unwrap();
    assert_stops(crashed.try_start(), codes::CHECKPOINT_MISSING, "state-0.jsonl");
    fs::rename(crashed.path("kept"), crashed.path(".orefine/erp/manifest.json")).unwrap();
    crashed.start();
    assert_eq!(crashed.ids(), [[1]]);
}

#[test]
fn a_staged_file_that_is_removed_stops_every_start_and_a_published_one_may_go() {
    const STAGED: &str = ".orefine/erp/staging/erp-000000000001.avro.part";
    let folder = Folder::new(NEVER_ROLL);
    let (mut sink, _) = folder.start();
    deliver(&mut sink, &[insert(1)]).unwrap();
    let (robbed, published) = (folder.crashed(), folder.crashed());
    fs::remove_file(robbed.path(STAGED)).unwrap();
    (0..2).for_each(|_| assert_stops(robbed.try_start(), codes::RECORDS_LOST, STAGED));
    crate::write_state(&robbed.1, &context(), &[insert(1).mark.to_record()]).unwrap();
    robbed.start();

    published.start();
    fs::remove_dir_all(published.path("erp.HR.STAFF")).unwrap();
    assert_eq!(stored_scn(&published.start().1), Some(1));

    fs::remove_file(folder.path(STAGED)).unwrap();
    assert_stops(sink.close(), codes::RECORDS_LOST, STAGED);
    assert_stops(folder.try_start(), codes::RECORDS_LOST, STAGED);
}

#[test]
fn every_released_format_of_the_manifest_is_read() {
    let staged = r#""log_generation":0,"log_length":0,"next_file":2,"staged":[{"topic":"t","name":"gone","length":9"#;
    let start_with = |version: u32, rest: &str| {
        let folder = Folder::new("");
        folder.start();
        let manifest = format!(r#"{{"version":{version},"state":{{{staged}{rest}}}]}}}}"#);
        fs::write(folder.path(".orefine/erp/manifest.json"), manifest).unwrap();
        folder.try_start().map(drop)
    };
    start_with(1, "").unwrap();
    start_with(2, r#","is_moving":true"#).unwrap();
    assert_stops(start_with(2, r#","is_moving":false"#), codes::RECORDS_LOST, "gone.part");
}

#[test]
fn files_of_a_topic_that_tables_share_sort_in_the_order_written() {
    let folder = Folder::new(NEVER_ROLL);
    let (mut sink, _) = folder.start();
    let of_other_table = |id: u64| {
        let other = Table { id: TableId(2), name: TableName::new("HR", "FORMER"), ..table(&[]) };
        let mut batch = batch(&other, id, &[(&[], &[number(&id.to_string())])]);
        batch.changes[0].routing = Some(Routing { topic: Some("erp.HR.STAFF".into()), headers: Vec::new() }.into());
        batch
    };
    deliver(&mut sink, &[of_other_table(1), insert(2), insert(3), of_other_table(4)]).unwrap();
    deliver(&mut sink, &[of_other_table(5), insert(6)]).unwrap();
    sink.close().unwrap();
    assert_eq!(folder.ids(), [vec![1], vec![2, 3], vec![4, 5], vec![6]]);
}

#[test]
fn a_url_is_no_folder() {
    for url in ["s3://bucket/lake", "gs://bucket", "file:///data"] {
        let mut config = config(&format!("files.dir = '{url}'"));
        config.resolve_paths(Path::new("/etc/orefine"));
        let error = config.validate().unwrap_err();
        assert!(error.code().is_none() && error.cause().contains("is a URL"), "{error}");
    }
}

#[test]
fn the_state_log_stays_short_and_damage_to_it_is_corruption() {
    let folder = Folder::new("");
    let (mut sink, _) = folder.start();
    let record = |round: u8| StateRecord { key: "journal/1".into(), value: Some(vec![0xf0 + round; 300_000]) };
    (1..=9).for_each(|round| deliver(&mut sink, &[Batch { state: vec![record(round)], ..insert(1) }]).unwrap());
    drop(sink);
    assert_eq!(folder.start().1.value("journal/1").unwrap().as_deref(), record(9).value.as_deref());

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
