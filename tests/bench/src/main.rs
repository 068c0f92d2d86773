//! `cargo xtask bench`: each figure beside what it is compared with, measured in the same run.

mod driver;
mod huge;
mod in_memory;
mod kafka;
mod languages;
mod live;
mod lobs;
mod lookup;
mod measure;
mod orders;
mod outages;
mod policy;
mod report;
mod scaling;
mod topics;
mod workload;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use orefine_tests::Workspace;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "cargo xtask bench")]
struct Args {
    /// The parts to run; all by default
    parts: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// The `orders` workload beside Debezium
    Orders,
    /// The same, without waiting for Debezium
    OrdersAlone,
    /// The `orders` workload from the simulator, through the driver and the stand-in client library
    Driver,
    /// Peak memory at two lengths, and start-up time
    Footprint,
    /// Exactly once into real Kafka, beside a bare producer
    Kafka,
    /// The same with each kind of compression
    Compression,
    /// Many BLOBs, and one of 2 GiB, through lob-offload, beside native code
    Lob,
    /// The `orders` workload through `policy`, and the speed of `scrub`
    Policy,
    /// The `orders` workload through `lookup`, over ten million parents
    Lookup,
    /// Workers that read change topics, beside one worker and beside Java
    Topics,
    /// One transaction of ten million rows
    Transaction,
    /// Many tables, columns and open transactions
    Scaling,
    /// From a commit in the simulator to a consumer
    Latency,
    /// A snapshot from the simulator
    Snapshot,
    /// The same plugin in Rust, Python and JavaScript
    Languages,
    /// The same work on a LOB in each of those, beside Python and Node.js themselves
    LobLanguages,
    /// Memory while the broker, registry or store is down for minutes, or the sink is slow
    Outages,
}

fn main() -> Result<()> {
    let mut parts = Args::parse().parts;
    if parts.is_empty() {
        parts.extend(Part::value_variants().iter().filter(|&&part| part != Part::OrdersAlone));
    }
    for part in parts {
        let workspace = &Workspace::new();
        match part {
            Part::Orders => orders::speed(workspace, true),
            Part::OrdersAlone => orders::speed(workspace, false),
            Part::Driver => driver::run(workspace),
            Part::Footprint => orders::footprint(workspace),
            Part::Kafka => kafka::run(workspace),
            Part::Compression => kafka::compression(workspace),
            Part::Lob => lobs::run(workspace),
            Part::Policy => policy::run(workspace),
            Part::Lookup => lookup::run(workspace),
            Part::Topics => topics::run(workspace),
            Part::Transaction => huge::transaction(workspace),
            Part::Scaling => scaling::run(workspace),
            Part::Latency => live::latency(workspace),
            Part::Snapshot => live::snapshot(workspace),
            Part::Languages => languages::run(workspace),
            Part::LobLanguages => languages::lobs(workspace),
            Part::Outages => outages::run(workspace),
        }?;
    }
    Ok(())
}
