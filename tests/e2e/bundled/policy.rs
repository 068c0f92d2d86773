//! The methods of `policy` on columns of each type.

use serde_json::{Value, json};

use super::{pipeline, replay};

const SCHEMA: &str = "
    CREATE TABLE S.PEOPLE (ID NUMBER(9) PRIMARY KEY, EMAIL VARCHAR2(20), NICK VARCHAR2(9), CODE CHAR(2) NOT NULL,
      BORN DATE, SEEN TIMESTAMP(6) WITH TIME ZONE, PAY NUMBER(7,2), BADGE RAW(4), NOTE CLOB, DOC VARCHAR2(60), X XMLTYPE);
    CREATE TABLE S.ORDERS (REF VARCHAR2(12) PRIMARY KEY, PERSON_ID NUMBER(12), FLOOR NUMBER(2));";

fn policy(rules: &[(&str, &str)]) -> String {
    let rule = |(columns, method): &(&str, &str)| format!("{{ columns = ['{columns}'], method = {method} }},\n");
    let rules: String = rules.iter().map(rule).collect();
    format!("[[plugin]]\nuse = 'policy'\n[plugin.config]\nkey = 'pepper'\nrules = [{rules}]")
}

fn statements() -> [String; 2] {
    let person = [
        ("ID", "'7'"),
        ("EMAIL", "' Ann@Example.org'"),
        ("NICK", "'Bo'"),
        ("CODE", "'AT'"),
        ("BORN", "TO_DATE('1984-07-21 06:30:00', 'YYYY-MM-DD HH24:MI:SS')"),
        ("SEEN", "TO_TIMESTAMP_TZ('2030-07-01 00:30:00.5 +02:00')"),
        ("PAY", "'1299.5'"),
        ("BADGE", "HEXTORAW('01020304')"),
        ("NOTE", "'Ann pays by 4111 1111 1111 1111'"),
        ("DOC", r#"'{"buyer":{"id":7,"name":"Ann"},"sku":"a"}'"#),
        ("X", "'<a b=\"ann&#64;example.org\">to ann@example.org</a>'"),
    ];
    let (names, values) = (person.map(|(name, _)| format!("\"{name}\"")).join(","), person.map(|it| it.1).join(","));
    [
        format!(r#"insert into "S"."PEOPLE"({names}) values ({values})"#),
        r#"insert into "S"."ORDERS"("REF","PERSON_ID","FLOOR") values ('AB-123456','7','3')"#.into(),
    ]
}

/// The after images. It checks that every column keeps its declared type.
fn masked(rules: &[(&str, &str)]) -> [Value; 2] {
    let schemas = |plugins: &str| {
        let report = pipeline(SCHEMA, &statements(), plugins).run(&["check", "--json"]).succeeds().stdout;
        serde_json::from_str::<Value>(&report).unwrap()["sink"]["topics"].take()
    };
    let plain = schemas("");
    assert!(plain.to_string().contains("PERSON_ID") && schemas(&policy(rules)) == plain);
    let mut changes = replay(&pipeline(SCHEMA, &statements(), &policy(rules)));
    [0, 1].map(|index| changes[index][2].take())
}

#[test]
fn each_method_keeps_the_columns_type_and_fits_its_length() {
    let [person, order] = masked(&[
        ("{PEOPLE.ID,ORDERS.PERSON_ID,ORDERS.REF}", "'token'"),
        ("*.EMAIL", "'hash', normalize = ['trim', 'lower']"),
        ("*.NICK", "'token', otherwise = 'redact'"),
        ("*.CODE", "'partial'"),
        ("*.BORN", "'truncate', to = 'year'"),
        ("*.SEEN", "'truncate', to = 'month'"),
        ("*.PAY", "'truncate', to = 500"),
        ("*.BADGE", "'hash'"),
        ("*.{NOTE,X}", "'scrub', find = ['card', 'email']"),
        ("*.DOC", "'token', paths = ['/buyer/id']"),
        ("*.DOC", "'drop', paths = ['/buyer/name']"),
        ("*.FLOOR", "'null'"),
    ]);
    // The hashes are from Python's `hmac`, and the tokens from an FF1 in Python. Consumers store both for good.
    let expected = json!({
        "ID": "67283", "EMAIL": "ab650937c930feefa1f9", "NICK": "***", "CODE": "**", "BORN": "1984-01-01T00:00:00",
        "SEEN": "2030-07-01T00:00:00Z", "PAY": "1000", "BADGE": "e59b4e97", "NOTE": "Ann pays by [card]",
        "DOC": r#"{"buyer":{"id":67283},"sku":"a"}"#, "X": r#"<a b="[email]">to [email]</a>"#,
    });
    assert_eq!([person, order], [expected, json!({"REF": "DS-568290", "PERSON_ID": "67283", "FLOOR": null})]);
}

#[test]
fn redact_gives_each_type_a_value_of_its_own() {
    let [person, _] =
        masked(&[("*.{ID,REF}", "'clear'"), ("*.PAY", "'redact', replacement = '-1'"), ("*.*", "'redact'")]);
    let expected = json!({
        "ID": "7", "EMAIL": "***", "NICK": "***", "CODE": "**", "BORN": "1970-01-01T00:00:00",
        "SEEN": "1970-01-01T00:00:00Z", "PAY": "-1", "BADGE": "2a2a2a", "NOTE": "***", "DOC": "***",
        "X": "<redacted/>",
    });
    assert_eq!(person, expected);
}

#[test]
fn a_rule_that_cannot_be_kept_is_a_config_error() {
    for (columns, method, complaint) in [
        ("*.FLOOR", "'token'", "too narrow for `token`"),
        ("*.BORN", "'token'", "use `truncate`"),
        ("*.REF", "'hash'", "where 32 digits fit"),
        ("*.REF", "'token', otherwise = 'redact'", "different rows would get one key"),
        ("*.REF", "'drop'", "would merge distinct rows"),
        ("*.PAY", "'truncate', to = 0.001", "that the column can hold"),
        ("*.PAY", "'redact', paths = ['/a']", "needs a document"),
        ("*.NOTE", "'scrub', find = ['emial']", "entry 1 of `find`"),
        ("*.CODE", "'redact', replacement = 'none'", "longer than the column"),
        ("*.CODE", "'null', keep_last = 1", "only for partial"),
        ("CODE", "'null'", "write TABLE.CODE"),
    ] {
        let config = policy(&[(columns, method), ("*.*", "'clear'")]);
        pipeline(SCHEMA, &statements(), &config).run(&["run"]).refuses(&[complaint]);
    }
}

#[test]
fn a_value_too_short_for_a_token_stops_its_change() {
    let workspace = pipeline(SCHEMA, &statements(), &policy(&[("*.NICK", "'token'"), ("*.ID", "'clear'")]));
    workspace.run(&["run", "--show-plugin-messages"]).stops(&["CDC-7004", "column NICK: a value is too short"]);
    assert!(!workspace.path("out/shop.S.PEOPLE").exists());
}

#[test]
fn a_rule_on_a_record_covers_its_fields_and_an_unlisted_field_goes() {
    let extract = "[[plugin]]\nuse = 'lob-extract'\ntables = ['S.PEOPLE']\n\
        config = { column = 'DOC', fields = { name = '/buyer/name', sku = '/sku' } }\n";
    for (rules, expected) in [
        (&[("PEOPLE.DOC.sku", "'clear'")][..], json!({"sku": "a"})),
        (&[("PEOPLE.DOC.sku", "'clear'"), ("*.DOC", "'redact'")], json!({"name": "***", "sku": "a"})),
    ] {
        let changes = replay(&pipeline(SCHEMA, &statements(), &format!("{extract}{}", policy(rules))));
        assert_eq!(changes, json!([["c", null, {"DOC": expected}]]));
    }
}
