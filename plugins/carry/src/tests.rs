use orefine_sdk::testing::{Json, Stream, Table, json};

use super::Carry;

fn table() -> Table {
    Table::new("S.T").key("ID", "number").column("NOTE", "clob").record("FILE").column("FILE.url", "text")
}

fn start() -> Stream<Carry> {
    let mut stream = Stream::start(json!({"columns": ["*"]}), &[&table()]).unwrap();
    stream.send(&table(), json!([{"op": "c", "after": whole("1", "first")}])).unwrap();
    stream
}

fn whole(id: &str, note: &str) -> Json {
    json!({"ID": id, "NOTE": note, "FILE": {"url": "s3://a"}})
}

fn update(before: Json, after: Json) -> Json {
    json!({"op": "u", "before": before, "after": after})
}

#[test]
fn both_images_get_the_last_known_values_which_follow_the_key() {
    let (mut stream, bare) = (start(), |id: &str| json!({"ID": id}));
    let changes = json!([
        update(bare("1"), json!({"ID": "1", "NOTE": "second"})),
        update(bare("1"), bare("2")),
        update(bare("1"), bare("1")),
        {"op": "d", "before": bare("2")},
    ]);
    let expected = json!([
        update(whole("1", "first"), whole("1", "second")),
        update(whole("1", "second"), whole("2", "second")),
        update(bare("1"), bare("1")),
        {"op": "d", "before": whole("2", "second")},
    ]);
    assert_eq!(stream.send(&table(), changes).unwrap(), expected);
    assert_eq!(stream.entries(), 0);
}

#[test]
fn a_value_that_may_have_changed_unseen_or_is_too_large_is_forgotten() {
    let bare = json!({"ID": "1"});
    let partial = json!({"op": "u", "before": bare, "after": bare, "unknown_write": true});
    let large = update(bare.clone(), json!({"ID": "1", "NOTE": "x".repeat(300_000)}));
    for change in [partial, large, json!({"op": "t"})] {
        let sent = start().send(&table(), json!([change, update(bare.clone(), bare.clone())])).unwrap();
        assert_eq!((sent[1]["before"].get("NOTE"), sent[1]["after"].get("NOTE")), (None, None));
    }
}
