//! The main job: a capture, through both plugins, to Avro on real Kafka, read by confluent-kafka and fastavro.

use orefine_tests::{Apicurio, Kafka, Record, Workspace, files_under, free_port, unique_name};
use ring::{digest, hmac};
use serde_json::{Value, json};

const SCHEMA: &str = "
CREATE TABLE SHOP.MEMBERS (EMAIL VARCHAR2(80) PRIMARY KEY, PHONE VARCHAR2(20), CREDIT NUMBER(30,2));
CREATE TABLE SHOP.SCANS (ID NUMBER(9) PRIMARY KEY, TITLE VARCHAR2(20), PAGE BLOB);";
const HIDDEN: [&str; 4] = ["first@mail.example", "second@mail.example", "555-0101", "555-0199"];
const MASK_KEY: &str = "a key of at least thirty-two bytes";

fn page() -> Vec<u8> {
    (0..1500u32).map(|index| (index * 7 % 251) as u8).collect()
}

fn workspace(name: &str, sink: &str) -> Workspace {
    let workspace = Workspace::new();
    let first =
        r#""EMAIL" = 'first@mail.example' and "PHONE" = '555-0101' and "CREDIT" = '1234567890123456789012345678.91'"#;
    workspace.capture(
        "capture",
        SCHEMA,
        &[
            r#"insert into "SHOP"."MEMBERS"("EMAIL","PHONE","CREDIT") values ('first@mail.example','555-0101','1234567890123456789012345678.91')"#,
            "commit",
            r#"insert into "SHOP"."MEMBERS"("EMAIL","PHONE","CREDIT") values ('undone@mail.example',NULL,NULL)"#,
            "rollback",
            r#"insert into "SHOP"."SCANS"("ID","TITLE","PAGE") values ('1','draft',EMPTY_BLOB())"#,
            &format!(r#"update "SHOP"."SCANS" set "PAGE" = HEXTORAW('{}') where "ID" = '1' and "TITLE" = 'draft'"#, const_hex::encode(page())),
            "commit",
            r#"update "SHOP"."SCANS" set "TITLE" = 'final' where "ID" = '1' and "TITLE" = 'draft'"#,
            &format!(r#"update "SHOP"."MEMBERS" set "EMAIL" = 'second@mail.example', "PHONE" = '555-0199', "CREDIT" = '-.5' where {first}"#),
            "commit",
        ],
    );
    let config = format!(
        r#"name = "{name}"
source.capture = "capture"

[[plugin]]
name = "hash-email"
use = "mask"
tables = ["SHOP.MEMBERS"]
config = {{ columns = ["EMAIL"], method = "hash", key = "{MASK_KEY}" }}

[[plugin]]
name = "drop-phone"
use = "mask"
tables = ["SHOP.MEMBERS"]
config = {{ columns = ["PHONE"], method = "null" }}

[[plugin]]
use = "lob-offload"
tables = ["SHOP.SCANS"]
config = {{ columns = ["PAGE"] }}
grants = {{ store = "lobs" }}

[sink]
{sink}
"#
    );
    workspace.write("orefine.toml", config);
    workspace
}

fn hashed(email: &str) -> String {
    const_hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, MASK_KEY.as_bytes()), email.as_bytes()))
}

fn on<'a>(records: &'a [Record], table: &str) -> Vec<&'a Record> {
    records.iter().filter(|record| record.topic.ends_with(table)).collect()
}

fn check_members(members: &[&Record]) {
    let (first, second) = (hashed(HIDDEN[0]), hashed(HIDDEN[1]));
    let old = json!({"EMAIL": first, "PHONE": null, "CREDIT": "1234567890123456789012345678.91"});
    let new = json!({"EMAIL": second, "PHONE": null, "CREDIT": "-0.50"});
    let of_key = |key: &str| -> Vec<Value> {
        let records = members.iter().filter(|record| record.key == json!({"EMAIL": key}));
        records.map(|record| json!([record.value["op"], record.value["before"], record.value["after"]])).collect()
    };
    assert_eq!(of_key(&first), [json!(["c", null, old]), json!(["d", old, null]), json!([null, null, null])]);
    assert_eq!(of_key(&second), [json!(["c", null, new])]);
    assert_eq!(members.len(), 4);
    assert_eq!(members.iter().filter(|record| record.raw_value.is_none()).count(), 1, "one tombstone");
}

fn check_scans(scans: &[&Value], workspace: &Workspace) {
    let [inserted, retitled] = scans else { panic!("{scans:?}") };
    let stored = &inserted["after"]["PAGE"];
    let object = std::fs::read(stored["url"].as_str().unwrap().strip_prefix("file://").unwrap()).unwrap();
    assert_eq!(object, page());
    assert_eq!(stored["sha256"], const_hex::encode(digest::digest(&digest::SHA256, &object)));
    assert_eq!(stored["size"], 1500);
    assert_eq!(files_under(&workspace.path("lobs")).len(), 1);
    assert_eq!(retitled["after"]["TITLE"], "final");
    assert_eq!(retitled["after"]["PAGE"]["url"], "__debezium_unavailable_value");
}

fn runs_to_kafka(registry: Option<&str>) {
    let (kafka, name) = (Kafka::shared(), unique_name("spine"));
    let setting = registry.map_or(String::new(), |url| format!(", registry = '{url}'"));
    let workspace = workspace(&name, &format!("kafka = {{ brokers = '{}'{setting} }}", kafka.brokers));
    workspace.run(&["run"]).succeeds();
    workspace.run(&["run"]).succeeds();

    let records = kafka.read_through(&name, registry);
    check_members(&on(&records, "SHOP.MEMBERS"));
    check_scans(&on(&records, "SHOP.SCANS").iter().map(|record| &record.value).collect::<Vec<_>>(), &workspace);
    for text in HIDDEN.iter().chain(&[MASK_KEY]) {
        assert!(!records.iter().any(|record| record.holds(text)), "{text} has leaked");
    }

    let tailed = workspace.run(&["tail", "shop.scans"]).succeeds().json_lines();
    assert_eq!(tailed.iter().map(|record| &record["value"]["after"]["TITLE"]).collect::<Vec<_>>(), ["draft", "final"]);
    let events = workspace.run(&["tail", "__ops"]).succeeds().stdout;
    assert_eq!((events.matches("\"start\"").count(), events.matches("\"stop\"").count()), (2, 2), "{events}");
}

#[test]
fn reaches_kafka_once_through_a_registry() {
    runs_to_kafka(Some(&Apicurio::shared().url));
}

#[test]
fn reaches_kafka_once_without_a_registry() {
    runs_to_kafka(None);
}

#[test]
fn reaches_files_once() {
    let workspace = workspace("shop", "files = { dir = 'out' }");
    workspace.run(&["run"]).succeeds();
    workspace.run(&["run"]).succeeds();
    check_scans(&workspace.avro_files("out/shop.SHOP.SCANS").iter().collect::<Vec<_>>(), &workspace);
    assert_eq!(workspace.avro_files("out/shop.SHOP.MEMBERS").len(), 3);
}

#[test]
fn bad_input_is_named_and_writes_nothing() {
    let workspace = workspace("shop", "files = { dir = 'out' }");
    let config = std::fs::read_to_string(workspace.path("orefine.toml")).unwrap();
    let run_with = |from: &str, to: &str| {
        workspace.write("bad.toml", config.replace(from, to));
        workspace.run(&["run", "-c", "bad.toml"])
    };
    workspace.write("junk.wasm", "not WebAssembly");
    workspace.run(&["run", "-c", "absent.toml"]).refuses(&["absent.toml"]);
    run_with("grants =", "grant =").refuses(&["bad.toml:20:1", "did you mean `grants`"]);
    run_with("source.capture", "source.tables = ['SHOP.MEMBER']\nsource.capture").refuses(&["SHOP.MEMBER`"]);
    for (from, to, named) in [
        ("\"capture\"", "\"nowhere\"", "nowhere"),
        ("\"lob-offload\"", "\"junk.wasm\"", "junk.wasm"),
        ("[\"PHONE\"]", "[\"FONE\"]", "FONE"),
    ] {
        let outcome = run_with(from, to);
        assert!(matches!(outcome.status, Some(1 | 2)) && outcome.stderr.contains(named), "{outcome:?}");
    }
    assert!(!workspace.path("out/shop.SHOP.MEMBERS").exists());

    let nobody = format!("127.0.0.1:{}", free_port());
    run_with("files = { dir = 'out' }", &format!("kafka = {{ brokers = '{nobody}', connect_timeout = '1s' }}"))
        .stops(&[&nobody]);
}
