//! Makes many files durable at once.
//!
//! Each sync waits for the disk, and a commit may have a file for each of thousands of tables. Where it is as safe,
//! one sync of the whole file system replaces theirs.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use orefine_model::Result;

use super::At;

/// Fewer files are synced one by one, since a sync of the file system also waits for what others have written to it.
const MANY_FILES: usize = 64;

/// The file system that holds a folder.
pub struct FileSystem {
    path: PathBuf,
    /// A sync through this handle reports every write that has failed since it was opened.
    folder: File,
    can_sync_whole: bool,
}

impl FileSystem {
    pub fn of(path: &Path) -> Result<Self> {
        let folder = File::open(path).at(path)?;
        Ok(Self { path: path.to_owned(), can_sync_whole: whole::is_reliable(&folder), folder })
    }

    /// Whether this many files or folders are better left to [`Self::sync_whole`].
    pub fn prefers_whole_sync(&self, count: usize) -> bool {
        self.can_sync_whole && count >= MANY_FILES
    }

    pub fn sync_whole(&self) -> Result<()> {
        whole::sync(&self.folder).at(&self.path)
    }
}

#[cfg(target_os = "linux")]
mod whole {
    use super::{File, io};

    /// What `statfs` reports for ext4, XFS and Btrfs. Others, such as FUSE, may ignore `syncfs`.
    const LOCAL_FILE_SYSTEMS: [u32; 3] = [0xef53, 0x5846_5342, 0x9123_683e];

    pub fn is_reliable(folder: &File) -> bool {
        rustix::fs::fstatfs(folder).is_ok_and(|found| LOCAL_FILE_SYSTEMS.contains(&(found.f_type as u32)))
            && std::fs::read_to_string("/proc/sys/kernel/osrelease").is_ok_and(|release| reports_failures(&release))
    }

    /// Before Linux 5.8, `syncfs` succeeds even if data could not be written.
    fn reports_failures(release: &str) -> bool {
        let mut numbers = release.split('.').map(|number| number.parse::<u32>().unwrap_or(0));
        (numbers.next(), numbers.next()) >= (Some(5), Some(8))
    }

    pub fn sync(folder: &File) -> io::Result<()> {
        Ok(rustix::fs::syncfs(folder)?)
    }

    #[test]
    fn only_a_kernel_that_reports_failed_writes_is_trusted() {
        let releases = ["4.18.0-553.el8_10.x86_64", "5.4.0-200", "", "5.8.0", "5.14.0-503.el9", "6.1.0"];
        assert_eq!(releases.map(reports_failures), [false, false, false, true, true, true]);
    }
}

#[cfg(not(target_os = "linux"))]
mod whole {
    use super::{File, io};

    pub fn is_reliable(_: &File) -> bool {
        false
    }

    pub fn sync(_: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
