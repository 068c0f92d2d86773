//! Files and configs that cannot be used, and old files that must go on working.

use orefine_plugin::{PluginFile, bundled_names, inspect};

use crate::rig::*;

fn load(bytes: impl AsRef<[u8]>) -> orefine_model::Result<orefine_plugin::Chain> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    start(&[plugin(&format!("use = {:?}", file.path()))])
}

/// A component that exports empty interfaces of these names.
fn exporting(interfaces: &[&str], more: &str) -> Vec<u8> {
    let exports: String =
        interfaces.iter().map(|name| format!("(export \"orefine:plugin/{name}\" (instance 0))")).collect();
    wat::parse_str(format!("(component (instance) {exports} {more})")).unwrap()
}

#[test]
fn the_plugin_kept_from_each_released_contract_still_runs() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/guests/puppet/released/1.0.0.wasm");
    let config = on_note(&format!("use = {file:?}\nconfig.lob_records = 'BODY'"));
    let manifest = inspect(&config.file).unwrap();
    assert_eq!((manifest.contract.as_str(), manifest.has_rows, manifest.has_lobs), ("1.0.0", true, true));
    let output = start(&[config]).unwrap().apply(changes(&["c 1|to eu|text"])).unwrap();
    assert_eq!(show(&output), ["c 1|TO EU|(1 after 4 98|text) @eu"]);

    let explode = plugin(&format!(
        "use = {:?}\nconfig = {{ column = 'NOTE', path = '', output = 'TAGS', fields = {{ TAG = '' }} }}",
        file.replace("1.0.0", "1.1.0")
    ));
    assert_eq!(inspect(&explode.file).unwrap().contract, "1.1.0");
    let output = start(&[explode]).unwrap().apply(changes(&["c 1|[7]|-", "d 1|?|?"])).unwrap();
    assert_eq!(show(&output), ["c 1|[7]|-", "c 1|Int(1)|7", "d 1|?|?", "d 1|Int(1)|7"]);
}

#[test]
fn a_component_loads_as_a_core_module_does() {
    let PluginFile::Path(path) = on_note("").file else { panic!() };
    let module = std::fs::read(path).unwrap();
    load(wit_component::ComponentEncoder::default().module(&module).unwrap().encode().unwrap()).unwrap();
    fails(load(&module[..module.len() / 2]), Some(7001), &["cannot be loaded"]);
}

#[test]
fn a_file_that_does_not_fit_the_contract_says_how() {
    let current = ["lifecycle@1.0.0", "rows@1.0.0"];
    let socket = r#"(import "wasi:http/outgoing-handler@0.2.0" (instance (export "handle" (func))))"#;
    let newer = r#"(import "orefine:plugin/system@1.7.0" (instance (export "foresee" (func))))"#;
    for (bytes, text) in [
        (b"#!/bin/sh".to_vec(), "not WebAssembly"),
        (Vec::new(), "not WebAssembly"),
        (wat::parse_str("(module)").unwrap(), "not an orefine plugin"),
        (wat::parse_str(r#"(module (import "env" "open" (func)))"#).unwrap(), "env"),
        (exporting(&["lifecycle@2.0.0", "rows@2.0.0"], ""), "version 2.0.0 of the contract"),
        (exporting(&["lifecycle@1.0.0"], ""), "exports neither"),
        (exporting(&current, ""), "describe"),
        (exporting(&current, socket), "wasi:http/outgoing-handler"),
        (exporting(&["lifecycle@1.7.0", "rows@1.7.0"], newer), "contract 1.7.0"),
    ] {
        fails(load(bytes), Some(7001), &[text]);
    }
}

#[test]
fn sha256_pins_the_file() {
    let sha256 = inspect(&on_note("").file).unwrap().sha256;
    start(&[on_note(&format!("sha256 = '{}'", sha256.to_uppercase()))]).unwrap();
    fails(start(&[on_note(&format!("sha256 = '{}'", "0".repeat(64)))]), Some(7002), &[&sha256]);
}

#[test]
fn a_wrong_config_names_the_plugin_and_the_remedy() {
    for (lines, text) in [
        ("config.colums = 'NOTE'", "did you mean `columns`?"),
        ("config.refuse = 'config'", "refused its config: told to"),
        ("config.refuse = 'plan'", "refused the table: told to"),
        ("config.columns = '[NOTE'", "not a glob"),
        ("limits.stack = '1KiB'", "limits.stack"),
        ("grants.store = 'gs://bucket'", "not a folder or an s3:// URL"),
        ("grants.s3.region = 'eu'", "`grants.store` is not an s3:// URL"),
        ("grants.http = [{ url = 'example.com' }]", "https://HOST"),
        ("grants.http = [{ url = 'https://a.example', ca = '/no/such.pem' }]", "/no/such.pem"),
    ] {
        fails(start(&[plugin(lines)]), None, &[text, "plugin `puppet`"]);
    }
    fails(start(&[plugin("use = 'maks'")]), None, &["did you mean `mask`?"]);
    fails(start(&[plugin("use = 'mask'")]), None, &["lacks `columns`"]);
    fails(start(&[plugin("name = 'a'"), plugin("name = 'a'")]), None, &["two plugins have the name `a`"]);
    fails(start(&[plugin("limits.memory = '64KiB'")]), Some(7005), &["limits.memory"]);
}

#[test]
fn a_missing_right_is_refused_at_the_start_with_the_line_that_grants_it() {
    fails(start(&[plugin("config.refuse = 'no store'")]), Some(7007), &["grants = { store = "]);
    let line = r#"grants.http = [{ url = "https://tokens.example" }]"#;
    fails(start(&[plugin("config.refuse = 'no http'")]), Some(7007), &[line]);
    start(&[plugin(&format!("config.refuse = 'no http'\n{line}"))]).unwrap();
}

#[test]
fn each_bundled_plugin_describes_itself() {
    assert!(bundled_names().any(|name| name == "mask"));
    for name in bundled_names() {
        let manifest = inspect(&PluginFile::Bundled(name.into())).unwrap();
        assert!(manifest.name == name && !manifest.uses_wasi && !manifest.settings.is_empty(), "{manifest:?}");
    }
}

#[test]
fn core_instances_count_against_the_memory_limit() {
    let load = |body: String| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, wat::parse_str(format!("(component {body})")).unwrap()).unwrap();
        start(&[plugin(&format!("use = {:?}\nlimits.memory = '16MiB'", file.path()))])
    };
    let module = format!("(core module $m {})", "(global (mut i32) (i32.const 0))".repeat(20_000));
    let instances = |count| module.clone() + &"(core instance (instantiate $m))".repeat(count);
    fails(load(instances(900)), Some(7005), &["900 core instances"]);
    fails(load(instances(100)), Some(7005), &["100 core instances", "limits.memory"]);
    let nested = format!("(component $c {}) {}", instances(20), "(instance (instantiate $c))".repeat(20));
    fails(load(nested), Some(7005), &["400 core instances"]);
    fails(load(instances(20)), Some(7001), &["not an orefine plugin"]);
}
