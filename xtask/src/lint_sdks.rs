//! Types and lints of the Python and JavaScript SDKs, and of the plugins written with them.

use std::{env, fs};

use anyhow::Result;
use xtask::process::{self, built_with, command, root};
use xtask::tools::{program, python_program};

const WORLD: &str = "row-and-lob-plugin";

/// Their modules have the same names, so mypy takes them one at a time.
const PYTHON_PLUGINS: [&str; 6] = [
    "guest-sdk/python/examples/phone-numbers/plugin.py",
    "host/orefine/embedded/templates/python/rows/plugin.py",
    "host/orefine/embedded/templates/python/lobs/plugin.py",
    "host/orefine/embedded/templates/python/rows/test_plugin.py",
    "host/orefine/embedded/templates/python/lobs/test_plugin.py",
    "tests/guests/sdk-probe/plugin.py",
];

const JAVASCRIPT: [&str; 3] = ["guest-sdk/js", "host/orefine/embedded/templates/js", "tests/guests/sdk-probe"];

pub fn run() -> Result<()> {
    python()?;
    javascript()
}

fn python() -> Result<()> {
    let bindings = built_with("dev")?.with_file_name("python-bindings");
    if bindings.exists() {
        fs::remove_dir_all(&bindings)?;
    }
    let options = ["--wit-path", "wit", "--world", WORLD, "bindings"];
    process::run(command(python_program("componentize-py")?).args(options).arg(&bindings))?;
    let search_path = env::join_paths([bindings, root().join("guest-sdk/python")])?;
    let sdk = ["guest-sdk/python/orefine_sdk", "guest-sdk/python/build.py"];
    PYTHON_PLUGINS.iter().try_for_each(|plugin| {
        let mut mypy = command(python_program("mypy")?);
        process::run(mypy.env("MYPYPATH", &search_path).args(["--strict", "--follow-imports=silent", plugin]).args(sdk))
    })
}

fn javascript() -> Result<()> {
    let folder = root().join("guest-sdk/js");
    let tool = |name: &str| command(folder.join("node_modules/.bin").join(name));
    let install = ["install", "--no-save", "--no-audit", "--no-fund", "--loglevel=error"];
    process::run(command(program("npm", "nodejs")?).current_dir(&folder).args(install))?;
    let bindings = ["guest-types", "wit", "--quiet", "--world-name", WORLD, "--out-dir", "guest-sdk/js/bindings"];
    process::run(tool("jco").args(bindings))?;
    process::run(tool("tsc").args(["--project", "guest-sdk/js"]))?;
    process::run(tool("eslint").args(["--config", "guest-sdk/js/eslint.config.js"]).args(JAVASCRIPT))?;
    let sources = JAVASCRIPT.map(|folder| format!("{folder}/**/*.{{js,ts}}"));
    let layout = ["--check", "--log-level=warn", "--config", "guest-sdk/js/.prettierrc.json"];
    process::run(tool("prettier").args(layout).args(sources).arg("!guest-sdk/js/bindings/**"))
}
