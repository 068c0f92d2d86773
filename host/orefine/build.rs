//! Embeds the runbooks. `runbooks` links to `docs/runbooks`, so that `cargo package` takes them.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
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
    entries.sort();
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("runbooks.rs"), format!("&[{}]", entries.join("\n")))
}
