//! Seeded workloads, replayed by the binary and judged by the simulator's model.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Mutex;

use orefine_simulator::{Capture, Database, Dictionary, Export, Mix, Options, Workload, judge};

use crate::topics::json_lines;
use crate::{Workspace, binary};

/// Small enough that a transaction of two rows spills.
const TINY_BUFFER: &str = "[buffer]\nmemory = \"1KiB\"\nspill_dir = \"spill\"\n";

/// Runs `run` for each seed on `workers` threads, and returns the seeds that failed, having told `report` of each.
pub fn for_each_seed(
    seeds: Range<u64>,
    workers: usize,
    run: impl Fn(u64) -> Result<(), String> + Sync,
    report: impl Fn(u64, &str) + Sync,
) -> Vec<u64> {
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(vec![]));
    let next = || seeds.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    if let Err(why) = catch_unwind(AssertUnwindSafe(|| run(seed))).unwrap_or(Err("it panicked".into()))
                    {
                        report(seed, &why);
                        failed.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });
    failed.into_inner().unwrap()
}

/// The database after the seed's workload, and the capture of it. `most_steps` cuts the workload short.
pub fn generate(seed: u64, most_steps: usize) -> (Database, Capture) {
    let mut random = fastrand::Rng::with_seed(seed ^ 0x5eed);
    let threads = if random.u8(..5) == 0 { 2 } else { 1 };
    let mut database = Database::new(Options { threads, clock: Some(1_900_000_000), ..Options::from_seed(seed) });
    let mut workload = Workload::new(seed, Mix::EVERYTHING, &mut database);
    let mut capture = Capture::begin(&mut database, Workload::OWNER);
    let dictionaries = [Dictionary::Tracking, Dictionary::Tracking, Dictionary::OnlineCatalog, Dictionary::None];
    capture.dictionary = dictionaries[random.usize(..dictionaries.len())];
    (capture.delimiter, capture.rowid_in_statement) = (random.bool(), random.u8(..4) == 0);
    workload.run(&mut database, random.usize(20..120).min(most_steps));
    // Otherwise some transactions never end, and must not come out.
    if random.u8(..4) != 0 {
        workload.finish(&mut database);
    }
    capture.export = Export::random(&mut random);
    (database, capture)
}

/// Replays the seed's capture, which is left in `keep` if that is given.
pub fn replay(seed: u64, most_steps: usize, keep: Option<&Path>) -> Result<(), String> {
    let (database, capture) = generate(seed, most_steps);
    let workspace = Workspace::new();
    let folder = keep.map_or_else(|| workspace.path("capture"), Path::to_owned);
    capture.write(&database, &folder).map_err(|error| error.to_string())?;
    let mut replay = std::process::Command::new(binary());
    replay.arg("replay").arg(&folder).env("NO_COLOR", "1");
    if seed.is_multiple_of(3) {
        let config =
            format!("name = \"seed\"\n[source]\ncapture = {:?}\n{TINY_BUFFER}", std::path::absolute(&folder).unwrap());
        replay.arg("-c").arg(workspace.write("orefine.toml", config));
    }
    let output = replay.output().map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(format!("replay ended with {}:\n{}", output.status, String::from_utf8_lossy(&output.stderr)));
    }
    judge::replay(&database, &capture, &json_lines(&String::from_utf8_lossy(&output.stdout)))
}

/// The fewest steps of a failing seed's workload that still fail, and why they do.
pub fn shrink(seed: u64) -> Option<(usize, String)> {
    (1..120).find_map(|steps| Some((steps, replay(seed, steps, None).err()?)))
}
