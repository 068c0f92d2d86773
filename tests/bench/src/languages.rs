//! What a plugin costs in each language.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use orefine_tests::{Running, Workspace};
use xtask::guest::Toolchain;
use xtask::{process, tools};

use crate::in_memory::Rows;
use crate::report::{at_most, figure, heading};
use crate::workload::{self, ORDERS};

const LOB_BYTES: usize = 449_000;

/// How the LOB plugin that `plugin new` writes is made to add up its bytes in a loop, as an image decoder would.
struct ByteLoop {
    language: &'static str,
    source: &'static str,
    replaced: &'static str,
    replacement: &'static str,
    /// An interpreter, and its arguments for printing the milliseconds that the same loop takes outside the sandbox.
    native: Option<(&'static str, [&'static str; 2])>,
}

const BYTE_LOOPS: [ByteLoop; 3] = [
    ByteLoop {
        language: "rust",
        source: "src/lib.rs",
        replaced: "lines += i64::from(byte? == b'\\n');",
        replacement: "lines = (lines * 31 + i64::from(byte?)) % 65521;",
        native: None,
    },
    ByteLoop {
        language: "python",
        source: "plugin.py",
        replaced: r#"value[self.lines] = sum(chunk.count(b"\n") for chunk in iter(file.read1, b""))"#,
        replacement: "total = 0\n        for byte in file.read():\n            total = (total * 31 + byte) % 65521\n        \
                      value[self.lines] = total",
        native: Some((
            "python3",
            [
                "-c",
                "import sys, timeit; content = b'x' * int(sys.argv[1])\n\
                 print(100 * timeit.timeit('for byte in content: total = (total * 31 + byte) % 65521', 'total = 0', \
                 number=10, globals=globals()))",
            ],
        )),
    },
    ByteLoop {
        language: "js",
        source: "plugin.js",
        replaced: r#"for (const text of value.content.textChunks()) count += text.split("\n").length - 1;"#,
        replacement: "for (const bytes of value.content.chunks()) \
                      for (let at = 0; at < bytes.length; at++) count = (count * 31 + bytes[at]) % 65521;",
        native: Some((
            "node",
            [
                "-e",
                "const bytes = Buffer.alloc(Number(process.argv[1]), 'x'), start = performance.now(); \
                 function add() { let count = 0; \
                 for (let at = 0; at < bytes.length; at++) count = (count * 31 + bytes[at]) % 65521; return count } \
                 for (let round = 0; round < 10; round++) globalThis.kept = add(); \
                 console.log(String((performance.now() - start) / 10))",
            ],
        )),
    },
];

pub fn run(workspace: &Workspace) -> Result<()> {
    heading("the plugin that `plugin new` writes, putting one column of orders in lower case");
    let rows = Rows::read(Path::new(&workload::orders(ORDERS)?))?;
    for (language, target) in [("rust", 0.5), ("python", 19.0), ("js", 29.5)] {
        let project = format!("lower-{language}");
        workspace.run(&["plugin", "new", &project, "--lang", language]).succeeds();
        let file = build(workspace, &project)?;
        let stages = rows.run(&format!("use = '{}'\nconfig.column = 'EMAIL'", file.display()), |_| ())?;
        at_most(language, stages.plugin * 1e6 / ORDERS as f64, "µs/change", target);
    }
    Ok(())
}

pub fn lobs(workspace: &Workspace) -> Result<()> {
    heading("a loop over each byte of a LOB of 449 KB");
    let insert = format!(r#"insert into "SHOP"."NOTES"("ID","BODY") values ('1','{}')"#, "x".repeat(LOB_BYTES));
    workspace.capture("large", "CREATE TABLE SHOP.NOTES (ID NUMBER(9) PRIMARY KEY, BODY CLOB);", &[&insert, "commit"]);
    for ByteLoop { language, source, replaced, replacement, native } in BYTE_LOOPS {
        let project = format!("bytes-{language}");
        workspace.run(&["plugin", "new", &project, "--lob", "--lang", language]).succeeds();
        let template = fs::read_to_string(workspace.path(&project).join(source))?;
        ensure!(template.contains(replaced), "the {language} template has changed");
        workspace.write(&format!("{project}/{source}"), template.replace(replaced, replacement));
        build(workspace, &project)?;
        let report = workspace.run(&["plugin", "bench", "large", "-c", &format!("{project}/orefine.toml")]).succeeds();
        let micros = report.stdout.rsplit_once("a second, ").and_then(|(_, rest)| rest.split(' ').next());
        figure(language, micros.context("`plugin bench` gave no time")?.parse::<f64>()? / 1e3, "ms");
        if let Some((program, arguments)) = native {
            let program_path = tools::program(program, if language == "js" { "nodejs" } else { "python=3.12" })?;
            let printed = process::read(process::command(program_path).args(arguments).arg(LOB_BYTES.to_string()))?;
            figure(&format!("the same loop in {program}"), printed.trim().parse()?, "ms");
        }
    }
    Ok(())
}

fn build(workspace: &Workspace, project: &str) -> Result<PathBuf> {
    let mut build = workspace.command(&["plugin", "build"]);
    build.current_dir(workspace.path(project)).env("RUSTC", Toolchain::find()?.rustc());
    Running::start(&mut build).wait().succeeds();
    Ok(workspace.path(project).join("plugin.wasm"))
}
