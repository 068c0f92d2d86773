//! Signals as numbered files.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use orefine_model::{Result, Stop};

use super::{At, create_folder, home, names_in, sync_folder};
use crate::config::FilesConfig;
use crate::signals::SignalHandler;

const POLL: Duration = Duration::from_millis(200);

pub fn send_signal(config: &FilesConfig, pipeline: &str, body: &[u8]) -> Result<i64> {
    let folder = home(config, pipeline).join("signals");
    create_folder(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&folder).at(&folder)?;
    file.write_all(body).and_then(|()| file.as_file().sync_all()).at(&folder)?;
    loop {
        let last = names_in(&folder)?.iter().filter_map(|name| name.parse::<u32>().ok()).max();
        let number = last.map_or(0, |last| i64::from(last) + 1);
        match file.persist_noclobber(folder.join(number.to_string())) {
            Ok(_) => return sync_folder(&folder).map(|()| number),
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => file = taken.file,
            Err(failed) => return Err(failed.error).at(&folder),
        }
    }
}

pub fn follow_signals(
    config: &FilesConfig,
    pipeline: &str,
    mut next: i64,
    stop: &Stop,
    take: &mut SignalHandler<'_>,
) -> Result<()> {
    let folder = home(config, pipeline).join("signals");
    loop {
        let path = folder.join(next.to_string());
        match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && stop.wait(POLL) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            body => {
                take(next, body.at(&path)?);
                next += 1;
            }
        }
    }
}
