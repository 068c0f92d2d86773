//! Makes Cargo rebuild this crate when a file is added to the folder that `include_dir!` embeds.

fn main() {
    println!("cargo::rerun-if-changed=bundled");
}
