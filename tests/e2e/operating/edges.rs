//! Files, names and scripts that are not of the usual kind.

use orefine_tests::{Kafka, Workspace, unique_name};
use serde_json::Value;

use super::{append, insert, people};

fn ids(workspace: &Workspace, arguments: &[&str]) -> Vec<Value> {
    let records = workspace.run(arguments).succeeds().json_lines();
    records.iter().map(|record| record["value"]["after"]["ID"].clone()).collect()
}

#[test]
fn run_says_where_the_files_are_and_tail_reads_the_newest_of_them() {
    let workspace = people("p", "files = { dir = 'lake', compression = 'zstd' }", "");
    append(&workspace, &[&insert(2), "commit", &insert(3), "commit"]);
    assert!(workspace.run(&["run"]).succeeds().stderr.contains("lake"));
    append(&workspace, &[&insert(4), "commit"]);
    workspace.run(&["run"]).succeeds();

    assert_eq!(workspace.run(&["tail"]).succeeds().stdout, "p.SHOP.PEOPLE\np.__ops\n");
    assert_eq!(ids(&workspace, &["tail", "people"]), [1, 2, 3, 4]);
    assert_eq!(ids(&workspace, &["tail", "people", "-n", "2"]), [3, 4]);
    assert_eq!(ids(&workspace, &["tail", "people", "--follow", "-n", "2"]), [1, 2]);
    assert_eq!(workspace.run(&["tail", "__ops", "-n", "1"]).succeeds().json_lines()[0]["value"]["kind"], "stop");
    workspace.run(&["tail", "../capture"]).stops(&["has no folder"]);
}

#[test]
fn tail_gives_the_newest_of_several_partitions() {
    let sink = format!("kafka = {{ brokers = '{}', partitions = 3 }}", Kafka::shared().brokers);
    let workspace = people(&unique_name("tail"), &sink, "");
    for ids in [2..100, 100..101, 101..102] {
        ids.for_each(|id| append(&workspace, &[&insert(id), "commit"]));
        workspace.run(&["run"]).succeeds();
    }
    assert_eq!(ids(&workspace, &["tail", "people", "-n", "2"]), [100, 101]);
    assert_eq!(ids(&workspace, &["tail", "people", "-n", "500"]).len(), 101);
}

#[test]
fn a_url_is_no_folder() {
    people("p", "files.dir = 's3://bucket/lake'", "").run(&["run"]).refuses(&["is a URL"]);
}

#[test]
fn names_outside_ascii_collide_only_in_a_topic_that_both_use() {
    let route = |(table, topic)| {
        format!("[[plugin]]\nuse = 'route'\ntables = ['S.{table}']\nconfig = {{ column = 'ID', topic = '{topic}' }}\n")
    };
    for routes in [[("订单", "orders"), ("客户", "customers")].map(route).concat(), String::new()] {
        let workspace = Workspace::new();
        let schema = r#"create table S."订单" (ID int primary key); create table S."客户" (ID int primary key)"#;
        let rows = [r#"insert into "S"."订单"("ID") values ('1')"#, r#"insert into "S"."客户"("ID") values ('2')"#];
        workspace.capture("capture", schema, &[rows[0], rows[1], "commit"]);
        workspace
            .write("orefine.toml", format!("name = 'p'\nsource.capture = 'capture'\nsink.files.dir = 'out'\n{routes}"));
        if routes.is_empty() {
            assert!(workspace.run(&["check"]).stops(&[]).stdout.contains("collide"));
            workspace.run(&["run"]).stops(&["CDC-6031"]);
        } else {
            workspace.run(&["check"]).succeeds();
            workspace.run(&["run"]).succeeds();
            assert_eq!(["orders", "customers"].map(|topic| ids(&workspace, &["tail", topic])), [["1"], ["2"]]);
        }
    }
}

#[test]
fn a_name_stays_a_name_for_sql_plus() {
    let script = |table: &str| {
        let (workspace, insert) = (Workspace::new(), format!("insert into \"S\".\"{table}\"(\"ID\") values ('1')"));
        workspace.capture("day", &format!("create table S.\"{table}\" (ID int primary key)"), &[&insert, "commit"]);
        workspace.run(&["replay", "day", "--undo-sql"]).succeeds().stdout
    };
    let with_ampersand = script("R&D");
    assert!(with_ampersand.find("\nSET DEFINE OFF\n").unwrap() < with_ampersand.find('&').unwrap());
    let with_lines = script("A\n\nHOST ls");
    assert!(with_lines.contains("NOT UNDONE") && with_lines.lines().all(|it| it.is_empty() || it.starts_with("--")));
}
