//! The Rust SDK against the real host, through `plugins/sdk-probe`.

use jiff::Timestamp;
use orefine_tests::Workspace;
use serde_json::json;
use xtask::process::root;

use super::{built, pipeline, replay};

const SCHEMA: &str = "CREATE TABLE SHOP.KINDS (ID NUMBER PRIMARY KEY, NAME VARCHAR2(9), N NUMBER, F BINARY_FLOAT,
    R RAW(4), D DATE, T TIMESTAMP(9), Z TIMESTAMP(3) WITH TIME ZONE, YM INTERVAL YEAR TO MONTH,
    DS INTERVAL DAY TO SECOND, B BLOB, C CLOB);";

fn kinds(name: &str, plugins: &str) -> Workspace {
    let statements = [
        format!(
            r#"insert into "SHOP"."KINDS"("ID","NAME","N","F","R","D","T","Z","YM","DS","B","C") values ('1','{name}',
            '-1.0E-40','1.5E+000',HEXTORAW('00ff'),TO_DATE('0001-01-01 00:00:00', 'YYYY-MM-DD HH24:MI:SS'),
            TO_TIMESTAMP('1969-12-31 23:59:59.999999999'),TO_TIMESTAMP_TZ('9999-12-31 23:59:59.25 -03:30'),
            TO_YMINTERVAL('-01-02'),TO_DSINTERVAL('-02 01:00:00.250000'),EMPTY_BLOB(),EMPTY_CLOB())"#
        ),
        format!(
            r#"update "SHOP"."KINDS" set "B" = HEXTORAW('cafe'), "C" = 'abcde' where "ID" = '1' and "NAME" = '{name}'"#
        ),
        "commit".to_owned(),
        format!(r#"update "SHOP"."KINDS" set "N" = NULL where "ID" = '1' and "NAME" = '{name}' and "N" = '-1.0E-40'"#),
    ];
    pipeline(SCHEMA, &statements, plugins)
}

fn probe(settings: &str) -> String {
    format!("[[plugin]]\nuse = {:?}\n{settings}", built("sdk-probe"))
}

#[test]
fn every_type_and_state_comes_back_from_a_plugin_with_both_exports() {
    let mut plain = replay(&kinds("é", ""));
    plain[0][2]["C"] = json!({"tail": "cde"});
    let start = Timestamp::now();
    let mut doubled = replay(&kinds("é", &probe("")));

    let mut random = Vec::new();
    assert_eq!(doubled.as_array().unwrap().len(), 4);
    for (index, change) in doubled.as_array_mut().unwrap().iter_mut().enumerate() {
        let host = change[2]["HOST"].clone();
        assert!((start..Timestamp::now()).contains(&host["now"].as_str().unwrap().parse().unwrap()), "{host}");
        assert!(!random.contains(&host["random"]), "{host}");
        random.push(host["random"].clone());
        for image in change.as_array_mut().unwrap().iter_mut().filter_map(|image| image.as_object_mut()) {
            image.retain(|name, _| name != "HOST" && name != "COPY");
        }
        assert_eq!(*change, plain[index / 2]);
    }
}

/// Hashes are made of this text, so it must be the one that the manual and `replay` show.
#[test]
fn the_sdks_text_of_a_value_is_replays() {
    let casts = ["N", "R", "D", "T", "Z", "DS"].map(|name| format!("{name} = 'text'")).join(", ");
    let plugin = format!("[[plugin]]\nuse = 'columns'\nconfig.cast = {{ {casts} }}");
    assert_eq!(replay(&kinds("é", &plugin)), replay(&kinds("é", "")));
}

#[test]
fn a_panic_shows_its_place_always_and_its_message_on_request() {
    let source = std::fs::read_to_string(root().join("plugins/sdk-probe/src/lib.rs")).unwrap();
    let line = source.lines().position(|line| line.contains("cannot take")).unwrap() + 1;
    let place = format!("sdk-probe/src/lib.rs:{line}");

    let outcome = kinds("poison", &probe("")).run(&["run"]).stops(&[&place, "SHOP.KINDS"]);
    assert!(!outcome.stderr.contains("poison"), "{}", outcome.stderr);
    let shown = [&place, "cannot take poison", "saw poison at SCN 100"];
    kinds("poison", &probe("show_messages = true")).run(&["run"]).stops(&shown);
}
