//! A cache of compiled plugins on disk. If it cannot be used or trusted, the plugin is simply compiled again.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};
use wasmtime::Engine;
use wasmtime::component::Component;

/// The format: the CRC-32 of the code, then the code. The sum finds damage; permissions keep other users out.
const EXTENSION: &str = "compiled-2";
const KEPT_UNUSED: Duration = Duration::from_secs(30 * 86_400);

/// `orefine/compiled` in the user's cache folder.
pub(crate) fn default_cache() -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?.join("orefine/compiled"))
}

pub(super) fn get_or_compile(
    folder: Option<&Path>,
    engine: &Engine,
    sha256: &str,
    compile: impl FnOnce() -> wasmtime::Result<Component>,
) -> wasmtime::Result<Component> {
    let unusable = |error: io::Error| tracing::warn!("compiled plugins are not cached: {error}");
    let Some((folder, opened)) = folder.and_then(|folder| Some((folder, open(folder).map_err(unusable).ok()?))) else {
        return compile();
    };

    let mut compatibility = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut compatibility);
    let name = format!("{sha256}-{:016x}.{EXTENSION}", compatibility.finish());
    if let Some(component) = read(&opened, &name, engine) {
        return Ok(component);
    }
    let component = compile()?;
    write(folder, &folder.join(name), &component.serialize()?).unwrap_or_else(unusable);
    Ok(component)
}

/// Whoever can write here can run native code as this process, so nobody else may. The folder is checked and read
/// through one handle, since whoever can write to a parent could put another folder in its place.
fn open(folder: &Path) -> io::Result<File> {
    let named = |error: io::Error| io::Error::other(format!("{}: {error}", folder.display()));
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(named)?;
    let opened = rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
    let opened = File::from(opened.map_err(|error| named(error.into()))?);
    if is_ours_alone(&opened) { Ok(opened) } else { Err(named(io::Error::other("other users can write to it"))) }
}

fn is_ours_alone(file: &File) -> bool {
    file.metadata().is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw() && it.mode() & 0o022 == 0)
}

fn read(folder: &File, name: &str, engine: &Engine) -> Option<Component> {
    let opened = rustix::fs::openat(folder, name, OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    let (mut file, mut bytes) = (opened.ok().map(File::from).filter(is_ours_alone)?, Vec::new());
    file.read_to_end(&mut bytes).ok()?;
    let (sum, code) = bytes.split_first_chunk()?;
    if crc32fast::hash(code).to_le_bytes() != *sum {
        return None;
    }
    // Failing to mark it as used only lets it be pruned early.
    let _ = file.set_modified(SystemTime::now());
    // SAFETY: these are the bytes that `Component::serialize` gave: only this user can write to the
    // file and its folder, and the checksum rules out damage.
    unsafe { Component::deserialize(engine, code) }.ok()
}

fn write(folder: &Path, path: &Path, code: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&crc32fast::hash(code).to_le_bytes())?;
    file.write_all(code)?;
    file.persist(path)?;

    let is_stale = |path: &PathBuf| {
        let age = path.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        path.extension().is_some_and(|extension| extension.as_encoded_bytes().starts_with(b"compiled-"))
            && age > Some(KEPT_UNUSED)
    };
    // Another process may be pruning too.
    fs::read_dir(folder)?
        .flatten()
        .map(|entry| entry.path())
        .filter(is_stale)
        .for_each(|path| drop(fs::remove_file(path)));
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn compiles(folder: &Path) -> bool {
        let engine = super::super::engine::engine(1 << 20).unwrap();
        let mut compiled = false;
        let compile = || {
            compiled = true;
            Component::new(&engine, b"\0asm\x0d\0\x01\0")
        };
        get_or_compile(Some(folder), &engine, "00", compile).unwrap();
        compiled
    }

    #[test]
    fn code_is_reused_unless_it_is_damaged_or_others_could_have_written_it() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("cache");
        assert!(compiles(&folder));
        assert!(!compiles(&folder));

        let path = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(&path, bytes).unwrap();
        assert!(compiles(&folder));
        assert!(!compiles(&folder));

        fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
        assert!(compiles(&folder));
        fs::rename(&path, parent.path().join("elsewhere")).unwrap();
        std::os::unix::fs::symlink(parent.path().join("elsewhere"), &path).unwrap();
        assert!(compiles(&folder));
        assert!(!compiles(&folder));

        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(compiles(&folder));
    }

    #[test]
    fn a_folder_that_takes_the_place_of_the_checked_one_is_not_read() {
        let parent = tempfile::tempdir().unwrap();
        let (folder, other) = (parent.path().join("cache"), parent.path().join("other"));
        assert!(compiles(&other));
        let name = fs::read_dir(&other).unwrap().next().unwrap().unwrap().file_name().into_string().unwrap();
        let checked = open(&folder).unwrap();
        fs::rename(&other, &folder).unwrap();

        let engine = super::super::engine::engine(1 << 20).unwrap();
        assert!(read(&checked, &name, &engine).is_none());
        assert!(read(&open(&folder).unwrap(), &name, &engine).is_some());
    }
}
