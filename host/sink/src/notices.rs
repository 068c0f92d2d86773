//! Ops events and dead letters, as JSON. They hold names and positions, never a row.

use orefine_model::Batch;
use serde_json::{Value, json};

use crate::OwnTopic;

const FORMAT: u32 = 1;

pub fn of_batch<'a>(pipeline: &'a str, batch: &'a Batch) -> impl Iterator<Item = (OwnTopic, Vec<u8>)> + 'a {
    let events = batch
        .events
        .iter()
        .map(|event| (OwnTopic::Ops, json!({ "kind": event.kind, "table": event.table, "detail": event.detail })));
    let dead_letters = batch.dead_letters.iter().map(|letter| {
        let body = json!({
            "plugin": letter.plugin,
            "table": letter.table.to_string(),
            "op": letter.op.letter(),
            "scn": letter.scn,
            "commit_scn": letter.commit_scn,
            "xid": letter.transaction.map(|id| id.xid.to_string()),
            "place": letter.transaction.map(|_| letter.place.to_string()),
            "code": letter.code.to_string(),
            "error": letter.error,
        });
        (OwnTopic::DeadLetters, body)
    });
    events.chain(dead_letters).map(move |(topic, body)| {
        let mut notice = json!({
            "version": FORMAT,
            "pipeline": pipeline,
            "time": format!("{:.3}", jiff::Timestamp::now()),
            "resume_scn": batch.mark.resume_scn,
            "complete_scn": batch.mark.complete_scn,
        });
        if let (Some(notice), Value::Object(body)) = (notice.as_object_mut(), body) {
            notice.extend(body);
        }
        (topic, notice.to_string().into_bytes())
    })
}
