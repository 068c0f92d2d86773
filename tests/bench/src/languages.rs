//! What a plugin costs in each language.

use std::path::Path;

use anyhow::Result;
use orefine_tests::{Running, Workspace};
use xtask::guest::Toolchain;

use crate::in_memory::Rows;
use crate::report::{figure, heading};
use crate::workload::{self, ORDERS};

pub fn run(workspace: &Workspace) -> Result<()> {
    heading("the plugin that `plugin new` writes, putting one column of orders in lower case");
    let rows = Rows::read(Path::new(&workload::orders(ORDERS)?))?;
    for language in ["rust", "python", "js"] {
        let project = format!("lower-{language}");
        workspace.run(&["plugin", "new", &project, "--lang", language]).succeeds();
        let mut build = workspace.command(&["plugin", "build"]);
        Running::start(build.current_dir(workspace.path(&project)).env("RUSTC", Toolchain::find()?.rustc()))
            .wait()
            .succeeds();
        let file = workspace.path(&project).join("plugin.wasm");
        let stages = rows.run(&format!("use = '{}'\nconfig.column = 'EMAIL'", file.display()), |_| ())?;
        figure(language, stages.plugin * 1e6 / ORDERS as f64, "µs/change");
    }
    Ok(())
}
