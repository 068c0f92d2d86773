//! What commands may know of a stored position. It is a [`Checkpoint`] in redo, or a [`PollCheckpoint`].

use orefine_model::{Mark, Result, StoredState};
use orefine_redo::Checkpoint;

use crate::oracle::poll::PollCheckpoint;

/// `None` before the first start.
pub fn stored_mark(state: &StoredState) -> Result<Option<Mark>> {
    if let Some(checkpoint) = PollCheckpoint::read(state)? {
        return Ok(Some(checkpoint.to_mark()));
    }
    Ok(Checkpoint::read(state)?.as_ref().map(Checkpoint::to_mark))
}

/// A position as `orefine offsets show` prints it.
pub struct PositionReport {
    pub json: serde_json::Value,
    /// Each line's label and text.
    pub lines: Vec<(&'static str, String)>,
}

/// `None` before the first start.
pub fn report_position(state: &StoredState) -> Result<Option<PositionReport>> {
    if let Some(checkpoint) = PollCheckpoint::read(state)? {
        return Ok(Some(report_polling(&checkpoint)));
    }
    let Some(checkpoint) = Checkpoint::read(state)? else { return Ok(None) };
    let Checkpoint { database, complete_scn, resume_scn, start_scn, .. } = &checkpoint;
    let mut lines = vec![
        ("database", format!("{}, incarnation {}", database.id, database.incarnation)),
        ("complete_scn", format!("{complete_scn} (every commit up to it is sent)")),
        ("resume_scn", format!("{resume_scn} (a restart needs the redo from here on)")),
        ("start_scn", format!("{start_scn} (commits up to it are left out)")),
    ];
    lines.extend(checkpoint.threads.iter().map(|position| {
        let (thread, resume, floor) = (position.thread, position.resume, position.floor);
        let needs = format!("{thread} needs the logs from sequence {}", resume.sequence);
        match position.line() {
            Some(line) => ("capture", format!("the commits before line {line} are sent")),
            None => ("thread", format!("{needs}; resume {resume}, floor {floor}")),
        }
    }));
    if let Some(half) = &checkpoint.half_sent {
        lines.push(("half sent", format!("transaction {}", half.transaction)));
    }
    lines.extend(checkpoint.released_orphans.iter().map(|orphan| ("orphan", format!("{orphan}, released"))));
    Ok(Some(PositionReport { json: serde_json::json!(checkpoint), lines }))
}

fn report_polling(checkpoint: &PollCheckpoint) -> PositionReport {
    let PollCheckpoint { database, complete_scn, start_scn, window, .. } = checkpoint;
    let mut lines = vec![
        ("database", format!("{}, incarnation {}, captured by trigger", database.id, database.incarnation)),
        (
            "complete_scn",
            format!("{complete_scn} (every commit up to it is sent; a restart needs the undo from here on)"),
        ),
        ("start_scn", format!("{start_scn} (commits up to it are left out)")),
    ];
    if let Some((window, last)) = window.as_ref().zip(checkpoint.last_sent()) {
        lines
            .push(("half sent", format!("the window up to SCN {}, as far as SCN {}", window.through, last.commit.scn)));
    }
    PositionReport { json: serde_json::json!(checkpoint), lines }
}
