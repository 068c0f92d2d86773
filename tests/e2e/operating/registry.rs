//! Changes of schema, judged by a real registry.

use orefine_tests::{Apicurio, Kafka, Workspace, unique_name};

use super::reloads::{follow, newest_row};
use super::{append, config, defaults, insert, people};

fn sink(format: &str) -> String {
    let (brokers, registry) = (&Kafka::shared().brokers, &Apicurio::shared().url);
    format!("format = '{format}', kafka = {{ brokers = '{brokers}', registry = '{registry}' }}")
}

#[test]
fn columns_that_are_added_with_defaults_are_compatible() {
    for format in ["debezium", "flat"] {
        let (workspace, name) = (Workspace::new(), unique_name("defaults"));
        defaults::capture(&workspace, true);
        workspace.write("orefine.toml", config(&name, &sink(format), defaults::MASK));
        workspace.run(&["run"]).succeeds();
        assert_eq!(Apicurio::shared().versions(&format!("{name}.S.T-value")), 2);
        assert_eq!(Kafka::shared().read_through(&format!("{name}.S.T"), Some(&Apicurio::shared().url)).len(), 2);
    }
}

#[test]
fn a_reload_that_the_registry_refuses_leaves_the_pipeline_running() {
    let (name, sink) = (unique_name("reload"), sink("debezium"));
    let workspace = people(&name, &sink, "");
    let running = follow(&workspace);

    workspace
        .write("orefine.toml", config(&name, &sink, "[[plugin]]\nuse = 'columns'\nconfig.add = { SITE = 'graz' }"));
    assert!(workspace.run(&["preview"]).succeeds().stdout.contains("is incompatible"));
    workspace.run(&["reload"]).stops(&["CDC-7190", "CDC-6030", "is incompatible"]);
    append(&workspace, &[&insert(2), "commit"]);
    assert!(newest_row(&workspace, 2).get("SITE").is_none());

    workspace.write("orefine.toml", config(&name, &sink, "[[plugin]]\nuse = 'columns'\nconfig.drop = ['PHONE']"));
    assert!(workspace.run(&["preview"]).succeeds().stdout.contains("registry: it accepts"));
    assert_eq!(Apicurio::shared().versions(&format!("{name}.SHOP.PEOPLE-value")), 1);
    workspace.run(&["reload"]).succeeds();
    append(&workspace, &[&insert(3), "commit"]);
    assert!(newest_row(&workspace, 3).get("PHONE").is_none());
    running.terminate().succeeds();
}
