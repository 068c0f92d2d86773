//! Compiles the stand-in client library. Cargo cannot yet depend on a shared library, and this way every test
//! that can start a simulator also has a `libclntsh` that speaks its protocol.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=oci/src");
    let variable = |name| env::var(name).expect("cargo sets it");
    let library = PathBuf::from(variable("OUT_DIR")).join(format!("libclntsh{}", env::consts::DLL_SUFFIX));
    let status = Command::new(variable("RUSTC"))
        .args(["--edition=2024", "--crate-type=cdylib", "--crate-name=clntsh", "-Copt-level=1", "-Cstrip=debuginfo"])
        .args(["oci/src/lib.rs", "-o"])
        .arg(library)
        .status()
        .expect("rustc starts");
    assert!(status.success(), "the stand-in client library does not compile");
}
