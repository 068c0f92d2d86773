//! Embeds the runbooks, SDKs and templates. Links bring them into this crate, so that `cargo package` takes them.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    embed_runbooks()?;
    println!("cargo::rerun-if-changed=embedded");
    let mut entries = Vec::new();
    list_files("embedded", &mut entries)?;
    write_list("embedded.rs", entries)
}

fn list_files(folder: &str, entries: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let path = format!("{folder}/{name}");
        if name.starts_with('.') || name == "__pycache__" {
            continue;
        }
        if fs::metadata(&path)?.is_dir() {
            list_files(&path, entries)?;
        } else {
            entries.push(format!("({path:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/{path}\"))),"));
        }
    }
    Ok(())
}

fn embed_runbooks() -> io::Result<()> {
    println!("cargo::rerun-if-changed=runbooks");
    let mut entries = Vec::new();
    for entry in fs::read_dir("runbooks")? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        if let Some(code) = file.strip_suffix(".md").filter(|name| name.starts_with("CDC-")) {
            entries.push(format!(
                "({code:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/runbooks/{file}\"))),"
            ));
        }
    }
    write_list("runbooks.rs", entries)
}

fn write_list(file: &str, mut entries: Vec<String>) -> io::Result<()> {
    entries.sort();
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join(file), format!("&[{}]", entries.join("\n")))
}
