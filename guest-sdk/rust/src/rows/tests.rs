use crate::testing::{self, Json, Table, json};
use crate::{Any, Column, DataType, Int, NoConfig, Operation, Plan, Result, Row, RowTransform, Text, Value, Verdict};

fn run<T: RowTransform>(changes: Json) -> Result<Json> {
    testing::rows::<T>(json!({}), &Table::new("SHOP.POSTS").key("ID", "number").column("TAGS", "text"), changes)
}

/// Writes only the after image, and makes each update to `moved` an insert.
struct Forgetful(Column<Text>);

impl RowTransform for Forgetful {
    type Config = NoConfig;

    fn plan(_: &NoConfig, table: &mut Plan) -> Result<Self> {
        table.rewrite("TAGS").map(Self)
    }

    fn row(&mut self, row: &mut Row<'_>) -> Result<Verdict> {
        match row.get(self.0).value() {
            Some("dropped") => return Ok(Verdict::Drop),
            Some("moved") => row.set_operation(Operation::Insert),
            _ => {}
        }
        row.set(row.after().unwrap(), self.0, "hidden");
        Ok(Verdict::Keep)
    }
}

#[test]
fn a_value_that_is_not_rewritten_fails_the_call_unless_it_goes_nowhere() {
    let update = |before: Json, after| json!({"op": "u", "before": before, "after": {"TAGS": after}});
    let secret = || json!({"TAGS": "secret"});

    let error = run::<Forgetful>(json!([update(secret(), "new")])).unwrap_err();
    assert!(error.to_string().starts_with("column TAGS: a cell was not written"), "{error}");

    let changes = json!([update(secret(), "dropped"), update(secret(), "moved"), update(json!({}), "new")]);
    let expected = json!([{"op": "c", "after": {"TAGS": "hidden"}}, update(json!({}), "hidden")]);
    assert_eq!(run::<Forgetful>(changes).unwrap(), expected);
}

/// Makes a row of each tag.
struct Split {
    tags: Column<Text>,
    place: Column<Int>,
}

impl RowTransform for Split {
    type Config = NoConfig;

    fn plan(_: &NoConfig, table: &mut Plan) -> Result<Self> {
        let split = Self { tags: table.rewrite("TAGS")?, place: table.add("PLACE", DataType::Int32, false)? };
        table.set_key(&[table.key()[0], split.place.id()]);
        Ok(split)
    }

    fn row(&mut self, row: &mut Row<'_>) -> Result<Verdict> {
        for (tag, place) in row.get(self.tags).value().unwrap_or_default().split(',').zip(0..) {
            let mut added = row.add_change(row.operation());
            added.fill(self.tags, tag);
            added.fill(self.place, place);
        }
        Ok(Verdict::Drop)
    }
}

#[test]
fn added_changes_follow_their_source() {
    let changes =
        json!([{"op": "c", "after": {"ID": "1", "TAGS": "a,b"}}, {"op": "d", "before": {"ID": "2", "TAGS": "c"}}]);
    let expected = json!([
        {"op": "c", "after": {"ID": "1", "TAGS": "a", "PLACE": 0}},
        {"op": "c", "after": {"ID": "1", "TAGS": "b", "PLACE": 1}},
        {"op": "d", "before": {"ID": "2", "TAGS": "c", "PLACE": 0}},
    ]);
    assert_eq!(run::<Split>(changes).unwrap(), expected);
}

/// Rewrites every column with what it holds, but the text `wrong` with a boolean.
struct Echo(Vec<Column<Any>>);

impl RowTransform for Echo {
    type Config = NoConfig;

    fn plan(_: &NoConfig, table: &mut Plan) -> Result<Self> {
        table.select("*").iter().map(|column| table.rewrite(column)).collect::<Result<_>>().map(Self)
    }

    fn row(&mut self, row: &mut Row<'_>) -> Result<Verdict> {
        for &column in &self.0 {
            row.map(column, |value| if value == Value::Text("wrong".into()) { Value::Boolean(true) } else { value });
        }
        Ok(Verdict::Keep)
    }
}

#[test]
fn every_type_and_state_crosses_both_ways() {
    let row = json!({
        "number": "-0.000000000000000000000000000000000000001", "binary-float": 0.5, "binary-double": "NaN",
        "text": "é\0", "raw": "00ff", "date": "-4711-01-01T00:00:00", "timestamp(9)": "1969-12-31T23:59:59.999999999",
        "timestamp-tz": "9999-12-31T23:59:59-03:30", "timestamp-ltz": "2030-01-01T00:00:00Z", "interval-year-month": -14,
        "interval-day-second": "-P2DT1H0M0.25S", "blob": "", "clob": "é", "xml": "<a/>", "boolean": false,
        "int32": i32::MIN, "int64": i64::MAX,
    });
    let types = || row.as_object().unwrap().keys();
    let table = types().fold(Table::new("A.B"), |table, name| table.column(name, name));
    let nulls: Json = types().map(|name| (name, Json::Null)).collect();
    let changes = json!([{"op": "u", "before": nulls, "after": row}, {"op": "u", "before": row, "after": {}}]);
    assert_eq!(testing::rows::<Echo>(json!({}), &table, changes.clone()).unwrap(), changes);
}

#[test]
fn a_wrong_type_is_refused_in_the_plan_or_else_in_the_call() {
    let numbers = Table::new("SHOP.POSTS").column("TAGS", "number(3)");
    let error = testing::rows::<Forgetful>(json!({}), &numbers, json!([])).unwrap_err();
    assert_eq!(error.to_string(), "column TAGS of SHOP.POSTS is number(3,0), but the plugin needs text");

    let error = run::<Echo>(json!([{"op": "c", "after": {"TAGS": "wrong"}}])).unwrap_err();
    assert_eq!(error.to_string(), "column TAGS: it is text, and a value of another type was written to it");
}
