//! Ordinary packages from PyPI, in a Python plugin.

use std::process::Command;

use orefine_tests::Running;
use xtask::process::root;

use super::{Author, assert_holds};

const PACKAGES: &str = r#"dependencies = [
    "phonenumberslite==9.0.45", "python-dateutil==2.9.0.post0", "python-stdnum==2.1", "pytz==2025.2", "Unidecode==1.4.0",
]"#;

#[test]
fn packages_that_import_and_read_late_give_their_native_results() {
    let author = Author::new();
    author.run("", &["plugin", "new", "uses", "--lang", "python"]).succeeds();
    let edit = |file: &str, old: &str, new: &str| {
        let text = author.read(file);
        assert!(text.contains(old), "{file} has no `{old}`");
        author.workspace.write(file, text.replace(old, new));
    };
    edit("uses/pyproject.toml", "dependencies = []", PACKAGES);
    edit(
        "uses/plugin.py",
        "str.lower",
        "lambda text: __import__('absent' if text == 'absent' else 'packages').results()",
    );
    author
        .workspace
        .write("uses/packages.py", std::fs::read(root().join("tests/guests/sdk-probe/packages.py")).unwrap());
    author.run("uses", &["plugin", "test", "--bless"]).succeeds();

    let mut native = Command::new(author.workspace.path("uses/.orefine/venv/bin/python"));
    native.args(["-c", "import packages; print(packages.results())"]).env("PYTHONPATH", ".orefine/packages");
    let expected = Running::start(native.current_dir(author.workspace.path("uses"))).wait().succeeds().stdout;
    assert!(expected.starts_with("[[true, false, true]"), "{expected}");
    let output = author.read("uses/tests/sample/expected.jsonl");
    let first: serde_json::Value = serde_json::from_str(output.lines().next().unwrap()).unwrap();
    assert_eq!(first["after"]["EMAIL"], expected.trim_end());

    let insert = [r#"insert into "SHOP"."T"("EMAIL") values ('absent')"#, "commit"];
    author.workspace.capture("uses/absent", "CREATE TABLE SHOP.T (EMAIL VARCHAR2(9));", &insert);
    assert_holds(&author.run("uses", &["plugin", "test", "absent"]).stops(&[]).stdout, &["ModuleNotFoundError"]);
}
