//! The SDKs and templates that the binary carries, so that a project needs no registry for them.

use include_dir::{Dir, DirEntry, File, include_dir};

/// The SDKs get into this folder by symbolic links, since `cargo package` takes only what lies inside the crate.
static EMBEDDED: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded");

/// The path and text of each file under `folder`, at any depth. The paths start from `folder`.
///
/// Cargo leaves a folder with a `Cargo.toml` out of a package, and git obeys a `.gitignore`, so such
/// files are stored with `.in` after their name. They get their real names back here.
pub fn files(folder: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let found = EMBEDDED.get_dir(folder).map(files_under).unwrap_or_default();
    found.into_iter().filter_map(move |file| {
        let path = file.path().strip_prefix(folder).ok()?.to_str()?;
        let path = if path == "gitignore.in" { ".gitignore" } else { path.strip_suffix(".in").unwrap_or(path) };
        Some((path, file.contents_utf8()?))
    })
}

/// Skips what Python and editors leave behind in a checkout.
fn files_under(folder: &'static Dir<'static>) -> Vec<&'static File<'static>> {
    let mut files = Vec::new();
    for entry in folder.entries() {
        let name = entry.path().file_name().unwrap_or_default().to_string_lossy();
        match entry {
            _ if name.starts_with('.') || name == "__pycache__" => {}
            DirEntry::Dir(inner) => files.extend(files_under(inner)),
            DirEntry::File(file) => files.push(file),
        }
    }
    files
}
