//! Required columns that DDL adds with a default.

use orefine_tests::Workspace;
use serde_json::{Value, json};

const LATER: &str = "TO_DATE('2030-01-01 00:00:00','YYYY-MM-DD HH24:MI:SS')";
/// A column's type and default, and the value that a later row gives it.
pub const ADDED: [(&str, &str, &str); 10] = [
    ("FEE", "number(10,2) default 2.5", "'1'"),
    ("RATE", "number default 4.2", "'1'"),
    ("GRACE", "interval day(2) to second(0) default '0 00:05:00'", "TO_DSINTERVAL('+00 00:00:01')"),
    ("TERM", "interval year(2) to month default interval '1' year", "TO_YMINTERVAL('+00-01')"),
    ("DUE", "date default to_date('02.01.1970','DD.MM.YYYY')", LATER),
    ("SINCE", "date default '01-JAN-20'", LATER),
    ("TAG", "raw(2) default hextoraw('41ff')", "HEXTORAW('00')"),
    ("BODY", "clob default 'none'", "'b'"),
    ("SCAN", "blob default empty_blob()", "HEXTORAW('00')"),
    ("PHONE", "varchar2(9) default 'CANARY'", "'1'"),
];
pub const MASK: &str = "[[plugin]]\nuse = 'mask'\nconfig.columns = ['*PHONE']\n";

/// A row, the DDL, and with `has_later_row` a row that has the new columns.
pub fn capture(workspace: &Workspace, has_later_row: bool) {
    let added = ADDED.map(|(name, definition, _)| format!("{name} {definition} not null")).join(", ");
    let (names, values) = (ADDED.map(|it| format!("\"{}\"", it.0)).join(","), ADDED.map(|it| it.2).join(","));
    let statements = [
        r#"insert into "S"."T"("ID","OLD_PHONE") values ('1','1')"#.to_owned(),
        format!("alter table S.T add ({added})"),
        format!(r#"insert into "S"."T"("ID","OLD_PHONE",{names}) values ('2','1',{values})"#),
    ];
    let statements = statements[..2 + usize::from(has_later_row)].iter().flat_map(|sql| [sql.as_str(), "commit"]);
    let schema = "create table S.T (ID number(9) primary key, OLD_PHONE varchar2(9))";
    workspace.capture("capture", schema, &statements.collect::<Vec<_>>());
}

fn defaults(format: &str) -> Value {
    let workspace = Workspace::new();
    let config = format!("name = 'p'\nsource.capture = 'capture'\nsink = {{ format = '{format}', files.dir = 'out' }}");
    workspace.write("orefine.toml", format!("{config}\n{MASK}"));
    // The state holds no default of a masked column, and the schema must have one all the same.
    for has_later_row in [false, true] {
        capture(&workspace, has_later_row);
        workspace.run(&["run"]).succeeds();
    }
    assert_eq!(workspace.avro_files("out/p.S.T").len(), 2);
    let report: Value = serde_json::from_str(&workspace.run(&["check", "--json"]).succeeds().stdout).unwrap();
    let schema = &report["sink"]["topics"][0]["value_schema"];
    assert!(!schema.to_string().contains("CANARY"));
    let row = if format == "flat" { schema } else { &schema["fields"][0]["type"][1] };
    let field = |name: &str| row["fields"].as_array().unwrap().iter().find(|field| field["name"] == name).unwrap();
    ADDED
        .iter()
        .map(|(name, ..)| field(name).get("default").unwrap_or_else(|| panic!("{}", field(name))).clone())
        .collect()
}

#[test]
fn every_added_field_has_a_default_in_both_formats() {
    let (rate, year) = (json!({"scale": 1, "value": "*"}), 31_557_600_000_000_u64);
    assert_eq!(defaults("debezium"), json!(["\0ú", rate, 300_000_000, year, 86_400_000, 0, "Aÿ", "none", "", ""]));
    assert_eq!(
        defaults("flat"),
        json!(["\0\0\0\0\0\0\0ú", 4.2, "P0DT0H5M0S", "P1Y0M", 86_400_000, 0, "Aÿ", "none", "", ""])
    );
}
