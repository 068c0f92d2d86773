//! Setting a simulated database up for capture by trigger, as a DBA would.

use orefine_simulator::{Simulator, Table};
use serde_json::Value as Json;

use crate::Workspace;

/// The lines of SQL under each finding of this name, in the output of `orefine check --json`.
pub fn printed_sql(report: &str, finding: &str) -> Vec<String> {
    let report: Json = serde_json::from_str(report).unwrap_or_default();
    let findings = report["checks"].as_array().into_iter().flatten().filter(|check| check["name"] == finding);
    let lines = findings.flat_map(|check| check["sql"].as_array().into_iter().flatten());
    lines.filter_map(|line| line.as_str().map(str::to_owned)).collect()
}

/// Runs the SQL that `orefine check` prints for the workspace's config.
#[track_caller]
pub fn install_triggers(workspace: &Workspace, simulator: &Simulator) {
    let check = workspace.run(&["check", "--json"]);
    let sql = printed_sql(&check.stdout, "triggers");
    assert!(!sql.is_empty(), "`check` printed no SQL:\n{}{}", check.stdout, check.stderr);
    simulator.run_script(sql.iter().map(String::as_str)).unwrap();
}

/// Whether it is a log or a control table.
pub fn is_own_table(table: &Table) -> bool {
    table.layout.name.starts_with("OREFINE$")
}
