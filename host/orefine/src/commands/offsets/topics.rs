//! The position of a pipeline that reads topics, which is its consumer group's offsets.

use orefine_model::{Mark, Result, StateRecord};
use orefine_sink::relay::{GroupOffsets, OffsetMove, PartitionStatus, Relay};

use super::{ChangeArgs, stopped_state};
use crate::config::Config;
use crate::output;

pub fn parse_offset(text: &str) -> Result<OffsetMove, String> {
    let parsed = || {
        let [topic, partition, offset] = Vec::from_iter(text.trim().split(':')).try_into().ok()?;
        Some(OffsetMove::To {
            topic: topic.to_owned(),
            partition: partition.parse().ok()?,
            offset: offset.parse().ok()?,
        })
    };
    parsed().ok_or_else(|| "write it like raw.SHOP.ORDERS:0:1234".into())
}

pub fn show(relay: &Relay, as_json: bool) -> Result<()> {
    let partitions = GroupOffsets::connect(relay)?.read()?;
    if as_json {
        return output::print(format_args!("{:#}", serde_json::json!({"version": 1, "partitions": partitions})));
    }
    if partitions.is_empty() {
        return output::print("no topic matches `topics`");
    }
    partitions.iter().try_for_each(|it @ PartitionStatus { topic, partition, end, .. }| {
        let next = it.next.map_or("nothing is committed".into(), |next| format!("goes on from offset {next}"));
        output::print(format_args!("{topic}, partition {partition}: {next}; it ends at {end}, {} behind", it.backlog()))
    })
}

/// With `forgets`, the tables and the publication are forgotten too.
pub fn set(config: &Config, relay: &Relay, change: &ChangeArgs, wanted: &OffsetMove, forgets: bool) -> Result<()> {
    let (state, mut offsets) = (stopped_state(config)?, GroupOffsets::connect(relay)?);
    let moves = offsets.plan(wanted)?;
    for (PartitionStatus { topic, partition, next, first, .. }, to) in &moves {
        let effect = match to - next.unwrap_or(*first) {
            0 => continue,
            count @ 1.. => format!("{count} offsets are passed over, and their changes LOST"),
            count => format!("{} offsets are sent AGAIN", -count),
        };
        output::print(format_args!("{topic}, partition {partition}: {effect}."))?;
    }
    if forgets {
        output::print("What plugins hid is forgotten, so check their columns. The output topics keep their records.")?;
    }
    change.confirm()?;
    offsets.set(&moves)?;
    if forgets {
        // There is no checkpoint here, but deleting it is how the sink recognises a reset, which it accepts even on
        // damaged state.
        let records = [crate::state::after_offsets_reset(&state)?, vec![StateRecord::deletion(Mark::KEY)]].concat();
        orefine_sink::write_state(config.sink()?, &config.sink_context(""), &records)?;
    }
    output::print("The workers will go on from there.")
}
