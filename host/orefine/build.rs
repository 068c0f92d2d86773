//! Makes Cargo rebuild this crate when a file is added to a folder that `include_dir!` embeds.

fn main() {
    println!("cargo::rerun-if-changed=embedded");
    println!("cargo::rerun-if-changed=runbooks");
}
