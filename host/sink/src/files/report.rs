//! The running pipeline's report, as a file that it replaces every second.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use orefine_model::Result;
use serde_json::Value;

use super::{home, is_running};
use crate::bulletin::ReportWatcher;
use crate::config::FilesConfig;

const POLL: Duration = Duration::from_millis(100);

/// The file is removed when this is dropped.
pub struct ReportFile(PathBuf);

impl ReportFile {
    pub fn new(config: &FilesConfig, pipeline: &str) -> Self {
        Self(path(config, pipeline))
    }

    /// The pipeline's own commits report a folder that cannot be written.
    pub fn post(&self, report: &Value) {
        let temporary = self.0.with_extension("new");
        if fs::write(&temporary, report.to_string()).and_then(|()| fs::rename(&temporary, &self.0)).is_err() {
            let _ = fs::remove_file(temporary);
        }
    }
}

impl Drop for ReportFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn path(config: &FilesConfig, pipeline: &str) -> PathBuf {
    home(config, pipeline).join("report.json")
}

pub fn watch_reports<T>(config: &FilesConfig, pipeline: &str, watch: &mut ReportWatcher<'_, T>) -> Result<Option<T>> {
    // A crash leaves the file behind, and only the lock tells that from a running pipeline.
    while let Ok(bytes) = fs::read(path(config, pipeline))
        && is_running(config, pipeline)?
    {
        if let Some(outcome) = watch(serde_json::from_slice(&bytes).unwrap_or_default())? {
            return Ok(Some(outcome));
        }
        std::thread::sleep(POLL);
    }
    Ok(None)
}
