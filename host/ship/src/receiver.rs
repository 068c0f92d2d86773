//! The mining host's side: fetches what pipelines still need, and deletes what they do not.

use orefine_model::settings::Size;
use orefine_model::{Mark, Result};

use crate::TRANSFER_FAILED;
use crate::client::SourceHost;
use crate::folder::LogFolder;
use crate::log_name::{LogId, identify};

/// The stored position of each pipeline that mines the folder; `None` for one that has not started.
pub struct Checkpoints(pub Vec<Option<Mark>>);

impl Checkpoints {
    /// Whether every pipeline would resume in a later log of that thread.
    fn have_passed(&self, log: LogId) -> bool {
        let has_passed = |mark: &Mark| {
            mark.oldest_logs.iter().any(|oldest| oldest.thread == log.thread && oldest.sequence > log.sequence)
        };
        !self.0.is_empty() && self.0.iter().all(|checkpoint| checkpoint.as_ref().is_some_and(has_passed))
    }
}

/// Deletes the local logs that are mined, and fetches those that are missing. Returns how many bytes of logs
/// crossed the network.
pub fn synchronise(source: &SourceHost, folder: &LogFolder, checkpoints: &Checkpoints) -> Result<u64> {
    let mut client = source.connect()?;
    let formats = client.formats.clone();
    let is_mined = |name: &str| identify(&formats, name).is_some_and(|log| checkpoints.have_passed(log));
    folder.delete(is_mined)?;
    let (mut total, mut first_fault) = (0, None);
    for log in client.list()?.iter().filter(|log| !is_mined(&log.name) && !folder.has(log)) {
        match client.fetch(log, folder).map_err(|error| error.at(&log.name)) {
            Ok(moved) => {
                tracing::info!("received {} ({}, of which {} now)", log.name, Size(log.size), Size(moved));
                total += moved;
            }
            // Go on to the later logs, or the source host may purge them while this one keeps failing.
            Err(error) if error.code() == Some(TRANSFER_FAILED) => {
                first_fault.get_or_insert(error);
                client = source.connect()?;
                client.list()?;
            }
            Err(error) => return Err(error),
        }
    }
    first_fault.map_or(Ok(total), Err)
}
