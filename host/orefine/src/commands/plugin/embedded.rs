//! The SDKs and templates that the binary carries, so that a project needs no registry for them.

/// Every file under the crate's `embedded` folder, by its path in the crate.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The files under `folder`, by their path in it.
///
/// Cargo leaves a folder with a `Cargo.toml` out of a package, and git obeys a `.gitignore`, so such
/// files are stored with `.in` after their name.
pub fn files(folder: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().filter_map(move |&(path, text)| {
        let inner = path.strip_prefix("embedded/")?.strip_prefix(folder)?.strip_prefix('/')?;
        Some((if inner == "gitignore.in" { ".gitignore" } else { inner.strip_suffix(".in").unwrap_or(inner) }, text))
    })
}
