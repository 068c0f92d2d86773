//! The configs in `deploy/` stay valid. No container is started.

use std::fs::read_to_string;

use orefine_tests::{Running, Workspace};
use xtask::process::root;

const SCHEMA: &str =
    "create table FREEPDB1.SHOP.ORDERS (ID number(10) primary key, EMAIL varchar2(100), INVOICE blob);";

fn tables_planned_by(config: &str) -> String {
    let workspace = Workspace::new();
    workspace.write("orefine.toml", config);
    workspace.write("schema.sql", SCHEMA);
    let mut inspect = workspace.command(&["plugin", "inspect", "-c", "orefine.toml", "--schema", "schema.sql"]);
    Running::start(inspect.env("ORACLE_PASSWORD", "secret").env("S3_SECRET", "secret")).wait().succeeds().stdout
}

#[test]
fn the_compose_config_loads_and_its_plugins_plan() {
    let config = read_to_string(root().join("deploy/compose/orefine.toml")).unwrap();
    assert!(tables_planned_by(&config).contains("INVOICE RECORD("));
}

#[test]
fn the_kubernetes_config_loads() {
    let manifest = read_to_string(root().join("deploy/kubernetes.yaml")).unwrap();
    let config = manifest.split_once("orefine.toml: |").unwrap().1.split_once("---").unwrap().0;
    assert!(tables_planned_by(config).contains("SHOP.ORDERS"));
}
