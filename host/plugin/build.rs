//! Embeds each `bundled/NAME.wasm`.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=bundled");
    let mut files = Vec::new();
    for entry in fs::read_dir("bundled")? {
        files.extend(entry?.file_name().to_str().and_then(|name| name.strip_suffix(".wasm")).map(str::to_owned));
    }
    files.sort();

    let mut list = String::from("&[\n");
    for name in files {
        let path = format!("/bundled/{name}.wasm");
        writeln!(list, "({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),")?;
    }
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("bundled.rs"), list + "]")?;
    Ok(())
}
