//! Where a stopped connector got to, from the JSON of `GET /connectors/NAME/offsets`.

use std::path::Path;

use orefine_model::{Error, Result};
use serde_json::Value;

const REMEDY: &str = "stop the connector, and save what Kafka Connect answers to GET /connectors/NAME/offsets";

/// An SCN up to which the connector has sent every commit. `server` is its `topic.prefix`, if the config has one.
pub fn start_scn(path: &Path, server: Option<&str>) -> Result<i64> {
    let json: Value = serde_json::from_str(&super::connector::read_text(path)?)
        .map_err(|error| Error::usage(format!("the offsets are not valid JSON: {error}")).with_remedy(REMEDY))?;
    // A connector whose prefix was changed has offsets under the old one too.
    let is_own = |entry: &&Value| match (entry["partition"]["server"].as_str(), server) {
        (Some(theirs), Some(ours)) => theirs == ours || ours.contains("${"),
        _ => true,
    };
    let offsets: Vec<_> = match json["offsets"].as_array() {
        Some(entries) if !entries.is_empty() && !entries.iter().any(|entry| is_own(&entry)) => {
            let cause = "the offsets are another connector's: their `server` is not this one's `topic.prefix`";
            return Err(Error::usage(cause).with_remedy(REMEDY));
        }
        Some(entries) => entries.iter().filter(is_own).map(|entry| &entry["offset"]).collect(),
        None => vec![&json],
    };
    if offsets.iter().any(|offset| is_in_snapshot(offset)) {
        return Err(Error::usage("the connector was stopped during a snapshot, so its topics lack rows")
            .with_remedy("let it finish first, or leave out --offsets and let orefine read the tables"));
    }
    let reached = offsets.into_iter().map(reached).collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().min());
    // Another transaction may have committed at that SCN, and not have been sent yet.
    reached.map(|scn| scn - 1).ok_or_else(|| Error::usage("the offsets hold no SCN").with_remedy(REMEDY))
}

fn is_in_snapshot(offset: &Value) -> bool {
    let has_begun = !offset["snapshot"].is_null() && offset["snapshot"] != false && offset["snapshot"] != "false";
    (has_begun && offset["snapshot_completed"] != true) || !offset["incremental_snapshot_collections"].is_null()
}

/// Every commit below this SCN is sent.
fn reached(offset: &Value) -> Option<i64> {
    let scn = |text: &str| text.parse::<i64>().ok().filter(|&scn| scn > 0);
    let text = |key: &str| match &offset[key] {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    if let Some(oracdc) = text("COMMIT_SCN") {
        return scn(&oracdc);
    }
    // Debezium would mine again from `scn`. Each redo thread's last commit is `SCN:thread:transactions`.
    let resume = scn(&text("scn")?)?;
    let Some(commits) = text("commit_scn") else { return Some(resume) };
    let commits = commits.split(',').map(|thread| scn(thread.split(':').next()?)).collect::<Option<Vec<_>>>()?;
    Some(resume.max(commits.into_iter().min()?))
}
