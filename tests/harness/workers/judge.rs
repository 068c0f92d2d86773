//! For each key, the output must have the input's records, each once and in order.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{RawRecord, TopicJudge};

/// Every value of the column `SECRET` starts with this.
pub const SECRET: &str = "s3cr3t";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    /// No plugin, so each record must come out byte for byte.
    None,
    /// `SECRET` is hashed.
    Mask,
    /// `ID` becomes a token too, and `SECRET` is dropped. `REF` still says which row it is.
    Policy,
}

pub fn compare(
    judge: &TopicJudge,
    input: &[RawRecord],
    output: &[RawRecord],
    treatment: Treatment,
) -> Result<(), String> {
    let (input, mut output) = (by_row(judge, input)?, by_row(judge, output)?);
    for (row, expected) in input {
        let found = output.remove(&row).unwrap_or_default();
        let [expected_story, found_story] = [&expected, &found].map(|records| story(judge, records));
        if expected_story != found_story {
            let fault = match found_story.len().cmp(&expected_story.len()) {
                std::cmp::Ordering::Greater => "a change was repeated",
                std::cmp::Ordering::Less => "a change was lost",
                std::cmp::Ordering::Equal => "changes are out of order",
            };
            return Err(format!("{fault} in row {row}:\n  input  {expected_story:?}\n  output {found_story:?}"));
        }
        for (before, after) in expected.iter().zip(&found) {
            let holds_secret = |bytes: &[u8]| bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes());
            let is_right = match treatment {
                Treatment::None => before == after,
                _ if after.value.as_deref().is_some_and(holds_secret) => false,
                Treatment::Mask => before.key == after.key && before.headers == after.headers,
                Treatment::Policy => before.key != after.key,
            };
            if !is_right {
                return Err(format!("a record of row {row} is wrong under {treatment:?}:\n  {before:?}\n  {after:?}"));
            }
        }
    }
    output.keys().next().map_or(Ok(()), |row| Err(format!("row {row} is not in the input")))
}

/// The records of each key, by the `REF` that its first record has.
fn by_row<'a>(judge: &TopicJudge, records: &'a [RawRecord]) -> Result<BTreeMap<i64, Vec<&'a RawRecord>>, String> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    records.iter().for_each(|record| by_key.entry(&record.key).or_default().push(record));
    let mut rows = BTreeMap::new();
    for records in by_key.into_values() {
        let value = records.iter().find_map(|record| record.value.as_deref());
        let Some(row) = image(&judge.decode(value))["REF"].as_i64() else {
            return Err("a key has only tombstones".into());
        };
        if records.iter().any(|record| record.partition != records[0].partition) || rows.insert(row, records).is_some()
        {
            return Err(format!("row {row} has several keys or partitions"));
        }
    }
    Ok(rows)
}

fn story(judge: &TopicJudge, records: &[&RawRecord]) -> Vec<String> {
    let line = |record: &&RawRecord| match judge.decode(record.value.as_deref()) {
        Value::Null => "tombstone".to_owned(),
        value => format!("{} {} {}", value["op"].as_str().unwrap(), image(&value)["STEP"], image(&value)["ADDED"]),
    };
    records.iter().map(line).collect()
}

fn image(value: &Value) -> &Value {
    if value["after"].is_null() { &value["before"] } else { &value["after"] }
}
