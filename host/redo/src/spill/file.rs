//! The spill file on disk: one for each process, locked for as long as that lives.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const SUFFIX: &str = ".spill";

pub struct SpillFile {
    path: PathBuf,
    /// Made at the first write, since most runs never spill.
    file: Option<File>,
}

impl SpillFile {
    /// Removes what dead processes of this pipeline left in `dir`, and picks a name there.
    pub fn new(dir: &Path, pipeline: &str, unique: u64) -> io::Result<Self> {
        // A digest, since a pipeline's name is the user's text and must not shape a path.
        let digest = ring::digest::digest(&ring::digest::SHA256, pipeline.as_bytes());
        let prefix = format!("orefine-{}-", const_hex::encode(&digest.as_ref()[..8]));
        fs::create_dir_all(dir)?;
        for entry in fs::read_dir(dir)?.flatten() {
            let is_ours =
                entry.file_name().to_str().is_some_and(|name| name.starts_with(&prefix) && name.ends_with(SUFFIX));
            if is_ours && entry.file_type().is_ok_and(|kind| kind.is_file()) {
                remove_if_abandoned(&entry.path());
            }
        }
        Ok(Self { path: dir.join(format!("{prefix}{unique:016x}{SUFFIX}")), file: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn opened(&mut self) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => create_locked(&self.path)?,
        };
        Ok(self.file.insert(file))
    }

    pub fn write(&mut self, runs: &[Range<u64>], mut bytes: &[u8]) -> io::Result<()> {
        let file = self.opened()?;
        for run in runs {
            let (here, rest) = bytes.split_at((run.end - run.start) as usize);
            file.write_all_at(here, run.start)?;
            bytes = rest;
        }
        Ok(())
    }

    /// `rest` is as long as the runs together.
    pub fn read(&mut self, runs: &[Range<u64>], mut rest: &mut [u8]) -> io::Result<()> {
        let file = self.opened()?;
        for run in runs {
            let (here, later) = rest.split_at_mut((run.end - run.start) as usize);
            file.read_exact_at(here, run.start)?;
            rest = later;
        }
        Ok(())
    }

    pub fn shorten(&self, length: u64) {
        if let Some(file) = &self.file {
            // Failing only leaves space in use that later frames fill.
            let _ = file.set_len(length);
        }
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        if self.file.take().is_some() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn create_locked(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
    // Where files cannot be locked, no other process can take the lock and remove this one either.
    let _ = file.try_lock();
    Ok(file)
}

fn remove_if_abandoned(path: &Path) {
    if File::open(path).is_ok_and(|file| file.try_lock().is_ok()) {
        let _ = fs::remove_file(path);
    }
}
