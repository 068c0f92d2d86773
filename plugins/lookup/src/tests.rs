use orefine_sdk::testing::{Json, Stream, Table, json};

use super::Lookup;

fn customers() -> Table {
    Table::new("SHOP.CUSTOMERS").key("ID", "number").column("REGION", "text").column("NAME", "text").unlisted()
}

fn orders() -> Table {
    Table::new("SHOP.ORDERS").key("ID", "number").column("CUSTOMER", "int64")
}

fn start() -> Stream<Lookup> {
    let config = json!({"from": "shop.customers", "on": ["CUSTOMER"], "add": {"AREA": "region"}});
    Stream::start(config, &[&customers(), &orders()]).unwrap()
}

/// What an order of each of these customers gets.
fn areas(stream: &mut Stream<Lookup>, customers: Json) -> Json {
    let insert = |customer: &Json| json!({"op": "c", "after": {"ID": "1", "CUSTOMER": customer}});
    let sent = stream.send(&orders(), customers.as_array().unwrap().iter().map(insert).collect()).unwrap();
    sent.as_array().unwrap().iter().map(|change| change["after"]["AREA"].clone()).collect()
}

#[test]
fn a_child_gets_its_parent_as_that_is_at_the_time() {
    let mut stream = start();
    let customer = |id: &str, region: &str| json!({"ID": id, "REGION": region});
    let inserts = json!([{"op": "r", "after": customer("1", "north")}, {"op": "c", "after": customer("2", "south")}]);
    assert_eq!(stream.send(&customers(), inserts.clone()).unwrap(), inserts);
    assert_eq!(areas(&mut stream, json!([2, null, 3, 1])), json!(["south", null, null, "north"]));

    let changes = json!([
        {"op": "u", "before": {"ID": "1"}, "after": {"ID": "3", "NAME": "Ann"}},
        {"op": "u", "before": customer("2", "south"), "after": customer("2", "west")},
    ]);
    stream.send(&customers(), changes).unwrap();
    assert_eq!(areas(&mut stream, json!([1, 2, 3])), json!([null, "west", "north"]));
    stream.send(&customers(), json!([{"op": "d", "before": customer("2", "west")}])).unwrap();
    assert_eq!(stream.entries(), 1);
    stream.send(&customers(), json!([{"op": "t"}])).unwrap();
    assert_eq!(areas(&mut stream, json!([3])), json!([null]));
}

#[test]
fn a_value_that_neither_redo_nor_the_state_has_is_asked_for() {
    let sent = start().send(&customers(), json!([{"op": "u", "before": {"ID": "1"}, "after": {"ID": "1"}}])).unwrap();
    assert_eq!(sent[0]["need_values"], true);
}

#[test]
fn a_table_can_be_its_own_parent() {
    let staff = Table::new("HR.STAFF").key("ID", "number").column("NAME", "text").column("BOSS", "number");
    let config = json!({"from": "HR.STAFF", "on": ["BOSS"], "add": {"BOSS_NAME": "NAME"}});
    let person = |id: &str, name: &str| json!({"ID": id, "NAME": name, "BOSS": "1"});
    let changes = json!([
        {"op": "c", "after": person("1", "Ann")},
        {"op": "c", "after": person("2", "Bob")},
        {"op": "u", "before": person("1", "Ann"), "after": person("1", "Anna")},
    ]);
    let sent = orefine_sdk::testing::rows::<Lookup>(config, &staff, changes).unwrap();
    let bosses =
        [&sent[0]["after"], &sent[1]["after"], &sent[2]["before"], &sent[2]["after"]].map(|it| &it["BOSS_NAME"]);
    assert_eq!(bosses, ["Ann", "Ann", "Ann", "Anna"]);
}

#[test]
fn a_config_that_does_not_fit_the_parent_is_refused() {
    for (on, column, refusal) in [(json!(["ID", "CUSTOMER"]), "NAME", "key of"), (json!(["ID"]), "NAEM", "no column")] {
        let config = json!({"from": "SHOP.CUSTOMERS", "on": on, "add": {"X": column}});
        let error = Stream::<Lookup>::start(config, &[&customers(), &orders()]).unwrap().send(&orders(), json!([]));
        assert!(error.unwrap_err().to_string().contains(refusal));
    }
}
