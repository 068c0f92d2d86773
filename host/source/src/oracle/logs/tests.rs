use orefine_model::{Code, RedoAddress, Scn};

use super::folder::{ArchiveFolder, thread_and_sequence};
use super::*;

/// A thread whose logs begin at `starts`, from sequence 10. The last is current.
fn thread(number: u16, starts: &[u64]) -> RedoThread {
    let log = |(index, sequence): (usize, u32)| {
        let file = LogFile { path: format!("/arch/{number}_{sequence}_1.dbf"), is_online: false };
        let next = starts.get(index + 1).copied().map(Scn);
        (
            sequence,
            RedoLog {
                thread: number,
                sequence,
                first: Scn(starts[index]),
                next,
                files: vec![file],
                ..RedoLog::default()
            },
        )
    };
    let logs = (0..starts.len()).zip(10..).map(log).collect();
    RedoThread { number, sequence: 9 + starts.len() as u32, logs, ..RedoThread::default() }
}

fn survey(ceiling: u64, threads: impl Into<Vec<RedoThread>>) -> LogSurvey {
    LogSurvey { ceiling: Scn(ceiling), threads: threads.into(), ..LogSurvey::default() }
}

fn floors(sequences: &[u32]) -> Vec<(u16, RedoAddress)> {
    (1..).zip(sequences.iter().copied().map(RedoAddress::start_of_log)).collect()
}

fn plan(survey: &LogSurvey, sequences: &[u32], mined: u64, most_logs: usize) -> Result<MiningPlan, Error> {
    survey.plan(&floors(sequences), StepLimits { mined: Scn(mined), most_logs, until: None })
}

/// The logs, the start and the bound.
fn outline(plan: &MiningPlan) -> (Vec<(u16, u32)>, u64, u64) {
    (plan.logs.iter().map(|log| (log.thread, log.sequence)).collect(), plan.start.0, plan.bound.0)
}

fn log(thread: &mut RedoThread, sequence: u32) -> &mut RedoLog {
    thread.logs.get_mut(&sequence).unwrap()
}

#[test]
fn a_backlog_is_taken_in_whole_logs() {
    let survey = survey(450, [thread(1, &[100, 200, 300, 400])]);
    let first = plan(&survey, &[10], 0, 2).unwrap();
    assert_eq!(outline(&first), (vec![(1, 10), (1, 11)], 100, 299));
    assert_eq!((first.unfinished, first.catches_up), (vec![(1, 12)], false));
    let second = plan(&survey, &[12], 299, 2).unwrap();
    assert_eq!(outline(&second), (vec![(1, 12), (1, 13)], 300, 450));
    assert_eq!((second.unfinished, second.catches_up), (vec![(1, 13)], true));
}

#[test]
fn what_lies_before_a_hole_is_mined_and_the_hole_is_never_passed() {
    let (mut purged, mut unlisted) = (thread(1, &[100, 200, 300]), thread(1, &[100, 200, 300]));
    log(&mut purged, 11).files.clear();
    unlisted.logs.remove(&11);
    for (thread, code) in [(purged, Code::LOG_UNAVAILABLE), (unlisted, Code::LOG_GAP)] {
        let survey = survey(350, [thread]);
        assert_eq!(outline(&plan(&survey, &[10], 0, 9).unwrap()), (vec![(1, 10)], 100, 199));
        let error = plan(&survey, &[11], 199, 9).unwrap_err();
        assert_eq!(error.code(), Some(code));
        assert!(error.to_string().contains("thread 1, sequence 11") && error.to_string().contains("SCN 200 to 299"));
    }
}

#[test]
fn a_log_that_is_not_archived_yet_is_waited_for() {
    let mut only = thread(1, &[100, 200, 300, 400]);
    *log(&mut only, 11) = RedoLog { files: Vec::new(), is_awaited: true, ..only.logs[&11].clone() };
    let survey = survey(450, [only]);
    assert_eq!(plan(&survey, &[10], 0, 9).unwrap().bound, Scn(199));
    let waiting = plan(&survey, &[11], 199, 9).unwrap();
    assert_eq!((waiting.logs.len(), waiting.awaited), (0, Some((1, 11))));
}

#[test]
fn a_standby_may_still_fetch_a_log_that_it_has_not_applied_past() {
    let mut only = thread(1, &[100, 200, 300]);
    only.logs.remove(&11);
    let applied = |scn| LogSurvey { applied: Some(Scn(scn)), ..survey(350, [only.clone()]) };
    assert_eq!(plan(&applied(200), &[11], 199, 9).unwrap().awaited, Some((1, 11)));
    assert_eq!(plan(&applied(320), &[11], 199, 9).unwrap_err().code(), Some(Code::LOG_GAP));
}

#[test]
fn the_slowest_open_thread_bounds_a_step() {
    let open = |number, starts: &[u64], written| RedoThread {
        activity: Activity::Open { written: Some(Scn(written)) },
        ..thread(number, starts)
    };
    let survey = survey(500, [open(1, &[100, 200, 480], 490), open(2, &[150], 420)]);
    assert_eq!(outline(&plan(&survey, &[10, 10], 0, 9).unwrap()), (vec![(1, 10), (1, 11), (2, 10)], 100, 419));
    assert_eq!(plan(&survey, &[10, 10], 0, 1).unwrap().unfinished, [(1, 11), (2, 10)]);
}

#[test]
fn a_log_counts_as_finished_only_if_the_step_reads_it() {
    let behind = RedoThread { activity: Activity::Open { written: Some(Scn(200)) }, ..thread(2, &[150]) };
    let waiting = plan(&survey(500, [thread(1, &[100, 200]), behind]), &[10, 10], 200, 9).unwrap();
    assert!(waiting.logs.is_empty() && waiting.unfinished.is_empty());
}

#[test]
fn a_closed_thread_is_read_to_its_end_and_then_not_waited_for() {
    let closed = RedoThread { activity: Activity::Ended { at: Scn(240) }, ..thread(2, &[150]) };
    let survey = survey(500, [thread(1, &[200]), closed]);
    assert_eq!(outline(&plan(&survey, &[10, 10], 210, 9).unwrap()), (vec![(1, 10), (2, 10)], 150, 500));
    assert_eq!(outline(&plan(&survey, &[10, 10], 400, 9).unwrap()), (vec![(1, 10)], 200, 500));
}

#[test]
fn a_closed_threads_unarchived_redo_is_waited_for() {
    let mut closed = RedoThread { activity: Activity::Ended { at: Scn(240) }, ..thread(2, &[150, 220]) };
    *log(&mut closed, 11) = RedoLog { files: Vec::new(), is_awaited: true, ..closed.logs[&11].clone() };
    assert_eq!(plan(&survey(500, [thread(1, &[200]), closed]), &[10, 10], 0, 9).unwrap().bound, Scn(219));
}

#[test]
fn an_scn_is_located_only_where_no_redo_is_missing() {
    let old = thread(1, &[100, 200]);
    assert_eq!([199, 200].map(|scn| old.locate(Scn(scn)).unwrap()), [Some(10), Some(11)]);
    assert_eq!(old.locate(Scn(99)).unwrap_err().code(), Some(Code::LOG_UNAVAILABLE));
    assert_eq!(RedoThread { enabled_at: Scn(100), ..old }.locate(Scn(99)).unwrap(), Some(10));
    assert_eq!(RedoThread::default().locate(Scn(99)).unwrap(), None);
}

#[test]
fn a_dictionary_in_the_logs_brings_in_every_log_since() {
    let mut only = thread(1, &[100, 200, 300, 400, 500]);
    log(&mut only, 11).begins_dictionary = true;
    log(&mut only, 12).ends_dictionary = true;
    let survey = survey(550, [only]);
    let mut plan = plan(&survey, &[14], 0, 9).unwrap();
    survey.reach_back(&mut plan, &floors(&[14]), survey.dictionary_before(Scn(500)).unwrap()).unwrap();
    assert_eq!(outline(&plan), (vec![(1, 11), (1, 12), (1, 13), (1, 14)], 500, 550));
    assert!(survey.dictionary_before(Scn(250)).is_err());
}

#[test]
fn a_shipped_log_counts_once_it_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let relocated = |mut log: RedoLog| ArchiveFolder::new(folder.path()).relocate(&mut log, 4).map(|()| log).unwrap();
    let listed = thread(1, &[100, 200]).logs[&10].clone();
    let forgotten = RedoLog { files: Vec::new(), ..listed.clone() };
    std::fs::write(folder.path().join("1_10_1.dbf"), "ab").unwrap();
    assert!(relocated(listed.clone()).is_awaited && !relocated(listed.clone()).is_ready());
    assert!(!relocated(forgotten.clone()).is_awaited);
    std::fs::write(folder.path().join("1_10_1.dbf"), "abcd").unwrap();
    assert!(relocated(listed).is_ready() && relocated(forgotten).is_ready());
}

#[test]
fn oracles_own_file_names_give_thread_and_sequence() {
    for name in ["2_31_99.dbf", "arch2_31_99.dbf", "o1_mf_2_31_k3x9_.arc", "thread_2_seq_31.400.77"] {
        assert_eq!(thread_and_sequence(name), Some((2, 31)), "{name}");
    }
    assert_eq!(thread_and_sequence(".2_31_99.dbf.part"), None);
}
