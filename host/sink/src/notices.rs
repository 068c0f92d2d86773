//! Ops events and dead letters, as JSON. They hold names and positions, never a row.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orefine_model::{Batch, Error, Event, Mark, RedoId};
use serde_json::{Value, json};

use crate::OwnTopic;

const FORMAT: u32 = 1;
/// The field of a dead letter that holds its row's key.
pub const SEALED_KEY: &str = "sealed_key";

pub fn of_batch<'a>(pipeline: &'a str, batch: &'a Batch) -> impl Iterator<Item = (OwnTopic, Vec<u8>)> + 'a {
    let events = batch.events.iter().map(|event| (OwnTopic::Ops, json!(event)));
    let dead_letters = batch.dead_letters.iter().map(|letter| {
        let mut body = json!({
            "plugin": letter.plugin,
            "table": letter.table.to_string(),
            "op": letter.op.letter(),
            "scn": letter.scn,
            "commit_scn": letter.commit_scn,
            "xid": letter.transaction.map(|id| id.xid.to_string()),
            "place": (letter.place != RedoId::default()).then(|| letter.place.to_string()),
            "code": letter.code.to_string(),
            "error": letter.error,
        });
        if let Some(sealed) = &letter.sealed_key {
            body[SEALED_KEY] = STANDARD.encode(sealed).into();
        }
        (OwnTopic::DeadLetters, body)
    });
    // A batch of records from topics has no mark.
    let mark = Some(&batch.mark).filter(|mark| **mark != Mark::default());
    events.chain(dead_letters).map(move |(topic, body)| (topic, notice(pipeline, mark, body)))
}

/// Whether the sink announces this stop itself. A fault in one table is left to the pipeline, which may quarantine the
/// table and go on.
pub fn is_sinks_to_announce(error: &Error) -> bool {
    error.table().is_none() && error.code().is_some_and(|code| !code.is_transient())
}

/// The event for a stop that no batch carries. It has no position if this run has committed none.
pub fn of_stop(pipeline: &str, error: &Error, mark: Option<&Mark>) -> Vec<u8> {
    let detail = error.code().map_or("wrong config".to_owned(), |code| code.to_string());
    let table = error.table().map(ToString::to_string);
    notice(pipeline, mark, json!({ "kind": "stop", "table": table, "detail": detail }))
}

/// For an event that no batch carries, and that therefore has no position.
pub fn of_event(pipeline: &str, event: &Event) -> Vec<u8> {
    notice(pipeline, None, json!(event))
}

fn notice(pipeline: &str, mark: Option<&Mark>, body: Value) -> Vec<u8> {
    let mut notice = json!({
        "version": FORMAT,
        "pipeline": pipeline,
        "time": format!("{:.3}", jiff::Timestamp::now()),
        "resume_scn": mark.map(|mark| mark.resume_scn),
        "complete_scn": mark.map(|mark| mark.complete_scn),
    });
    if let (Some(notice), Value::Object(body)) = (notice.as_object_mut(), body) {
        notice.extend(body);
    }
    notice.to_string().into_bytes()
}
