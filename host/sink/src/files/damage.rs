//! Finds out that files which the state rests on were removed.

use std::path::Path;

use orefine_model::{Error, Result};

use super::{file_number, file_prefix, names_in};
use crate::config::FilesConfig;
use crate::{OwnTopic, codes, state};

/// For a pipeline without a manifest, which is the first thing that it writes. Fails if it has run before.
pub fn ensure_never_ran(config: &FilesConfig, pipeline: &str, home: &Path) -> Result<()> {
    let lost = |witness: &Path| {
        let (manifest, witness) = (home.join(super::store::MANIFEST), witness.display());
        Err(state::damaged(false, &format!("{} is gone, yet the pipeline has written {witness}", manifest.display())))
    };
    let prefix = file_prefix(pipeline);
    let mut folders = names_in(&config.dir)?;
    folders.sort();
    // Others' entries, which may be unreadable or no folders, are no concern here.
    let holds_own_files = |folder: &Path| {
        names_in(folder).is_ok_and(|names| names.iter().any(|name| file_number(&prefix, name).is_some()))
    };
    if let Some(folder) = folders.iter().map(|name| config.dir.join(name)).find(|folder| holds_own_files(folder)) {
        return lost(&folder);
    }
    // The folder of events stays when its files are moved away.
    let events = config.dir.join(OwnTopic::Ops.name(pipeline));
    if events.exists() {
        return lost(&events);
    }
    if let Some(log) = names_in(home)?.iter().find(|name| name.starts_with("state-")) {
        return lost(&home.join(log));
    }
    match names_in(&home.join("staging"))?.first() {
        Some(staged) => lost(&home.join("staging").join(staged)),
        None => Ok(()),
    }
}

pub fn staged_file_gone(path: &Path, topic: &str) -> Error {
    let cause =
        format!("{} is gone, with records of `{topic}` that were committed and not yet published", path.display());
    Error::new(codes::RECORDS_LOST, cause).with_remedy(
        "restore it; or go back to before those records with `orefine offsets set`, or start afresh with \
         `orefine offsets reset`",
    )
}
