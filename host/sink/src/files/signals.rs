//! Signals as numbered files.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use orefine_model::{Result, Stop};

use super::{At, create_folder, home, names_in, sync_folder};
use crate::config::FilesConfig;
use crate::signals::Taker;

const POLL: Duration = Duration::from_millis(200);

pub fn send_signal(config: &FilesConfig, pipeline: &str, body: &[u8]) -> Result<()> {
    let folder = home(config, pipeline).join("signals");
    create_folder(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&folder).at(&folder)?;
    file.write_all(body).and_then(|()| file.as_file().sync_all()).at(&folder)?;
    loop {
        let number = numbers(&folder)?.last().map_or(0, |last| last + 1);
        match file.persist_noclobber(folder.join(number.to_string())) {
            Ok(_) => return sync_folder(&folder),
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
    take: &mut Taker<'_>,
) -> Result<()> {
    let folder = home(config, pipeline).join("signals");
    loop {
        for number in numbers(&folder)? {
            if number >= next {
                let path = folder.join(number.to_string());
                take(number, std::fs::read(&path).at(&path)?);
                next = number + 1;
            }
        }
        if stop.wait(POLL) {
            return Ok(());
        }
    }
}

fn numbers(folder: &Path) -> Result<Vec<i64>> {
    let mut numbers: Vec<_> =
        names_in(folder)?.iter().filter_map(|name| name.parse::<u32>().ok()).map(i64::from).collect();
    numbers.sort_unstable();
    Ok(numbers)
}
