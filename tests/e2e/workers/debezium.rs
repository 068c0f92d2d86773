//! Real PostgreSQL, real Debezium in Kafka Connect, real Kafka and a real registry, with two workers behind them.

use std::collections::BTreeMap;

use orefine_tests::workers::{TopicJudge, connect};
use orefine_tests::{Apicurio, Postgres, Running, Workspace, unique_name, wait_until};
use serde_json::{Value, json};
use xtask::process;

use super::kafka;

const TABLE: &str = "
    create schema shop;
    create table shop.people (
        id serial primary key, ref integer not null, email text not null, born date, total numeric(9, 2), rate numeric,
        tags text[], seen timestamptz, card text, doc jsonb, badge uuid);
    insert into shop.people (ref, email) select n, 'secret' || n || '@example.org' from generate_series(1, 20) n;";

const POLICY: &str = r#"
[[plugin]]
use = "policy"
[plugin.config]
key = "pepper"
rules = [
  { columns = ["people.id"], method = "token" },
  { columns = ["people.email"], method = "partial", keep_last = 4 },
  { columns = ["people.born"], method = "truncate", to = "year" },
  { columns = ["people.doc"], paths = ["/ssn"], method = "redact" },
  { columns = ["people.{ref,total,tags,badge}"], method = "clear" },
  { columns = ["people.city"], method = "clear", optional = true },
  { columns = ["people.phone"], method = "redact", optional = true },
]
"#;

/// What the policy should make of each row, in the JSON of Kafka Connect's converter. Tokens are judged apart.
const EXPECTED: &str = "
    select json_build_object(
        'ref', ref, 'email', repeat('*', length(email) - 4) || right(email, 4), 'total', total, 'tags', tags, 'badge', badge,
        'born', date_trunc('year', born)::date - date '1970-01-01', 'city', city, 'phone', '***',
        'doc', case when doc is not null then jsonb_set(doc, '{ssn}', '\"***\"') end)
    from shop.people order by ref";

fn change_rows(postgres: &Postgres, round: i32) {
    postgres.query(&format!(
        "insert into shop.people (ref, email, born, total, rate, tags, seen, card, doc, badge)
             select n, 'secret' || n || '@example.org', date '1980-03-04' + n, n / 8.0, n / 3.0, array['a', n::text], now(),
                    'secret card', jsonb_build_object('ssn', 'secret', 'n', n), gen_random_uuid()
             from generate_series({round}00, {round}30) n;
         update shop.people set total = {round}.25 where ref % 3 = {round} % 3;
         update shop.people set id = id + 100000 * {round} where ref % 7 = {round};
         delete from shop.people where ref % 11 = {round};"
    ));
}

#[test]
fn two_workers_apply_a_policy_to_debeziums_topics_while_a_column_is_added_and_one_is_killed() {
    let (postgres, registry, brokers) = (Postgres::start(), &Apicurio::shared().url, &kafka().brokers);
    let (name, workspace) = (unique_name("masked"), Workspace::new());
    let (input, output) = (format!("raw{name}.shop.people"), format!("{name}.shop.people"));
    postgres.query(TABLE);
    let debezium = connect::start_debezium(brokers, registry, postgres.port, &format!("raw{name}"));
    let config = format!(
        "name = '{name}'\nsource.tables = ['shop.*']\nsource.kafka.topics = ['raw{name}.shop.*']\n{POLICY}\n[sink.kafka]\n\
         brokers = '{brokers}'\nregistry = '{registry}'\nconnect_timeout = '60s'\n\
         properties = {{ 'session.timeout.ms' = 5000, 'transaction.timeout.ms' = 8000 }}"
    );
    workspace.write("orefine.toml", config);
    let [mut survivor, mut victim] = [(); 2].map(|()| workspace.start(&["run"]));
    let has_half = |worker: &mut Running| {
        assert!(!worker.has_ended(), "{}\n{}", worker.stderr(), debezium.log());
        worker.stderr().contains("partitions=2")
    };
    wait_until("the workers share the partitions", || has_half(&mut survivor) && has_half(&mut victim));

    let judge = TopicJudge::new(brokers, registry, &name);
    change_rows(&postgres, 1);
    wait_until("changes are streamed", || judge.read(&output).len() > 40);
    postgres
        .query("alter table shop.people add column city text, add column phone text not null default 'secret phone'");
    change_rows(&postgres, 2);
    drop(victim);
    change_rows(&postgres, 3);
    // Adding a column changes no row, so each gets an update.
    postgres.query("update shop.people set city = 'Graz ' || ref; insert into shop.people (ref, email) values (9999, 'the last one')");
    let is_last =
        |value: &Option<Vec<u8>>| value.as_ref().is_some_and(|it| String::from_utf8_lossy(it).contains("the last one"));
    wait_until("Debezium has sent all", || judge.read(&input).iter().any(|record| is_last(&record.value)));
    wait_until("the survivor has sent all", || survivor.has_ended() || judge.is_dealt_with(&input));
    survivor.terminate().succeeds();

    let sent = judge.read(&output);
    assert_eq!(sent.len(), judge.read(&input).len());
    assert!(sent.iter().flat_map(|it| &it.value).all(|value| !String::from_utf8_lossy(value).contains("secret")));
    let mut reader = connect::java_program("UpsertTable", &["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]);
    let lines = process::read(reader.args([brokers, registry, &output])).unwrap();
    let mut rows: Vec<Value> =
        lines.lines().filter(|line| line.starts_with('{')).map(|line| serde_json::from_str(line).unwrap()).collect();
    rows.sort_by_key(|row| row["ref"].as_i64());
    let mut tokens = BTreeMap::new();
    for row in &mut rows {
        tokens.insert(row.as_object_mut().unwrap().shift_remove("id").unwrap().as_i64(), row["ref"].clone());
        row["doc"] = row["doc"].as_str().map_or(Value::Null, |text| serde_json::from_str(text).unwrap());
    }
    assert_eq!(rows, postgres.query(EXPECTED));
    let ids = postgres.query("select json_build_array(id, ref) from shop.people");
    assert!(tokens.len() == ids.len() && tokens.iter().all(|(token, row)| !ids.contains(&json!([token, row]))));
    // The headers of key changes name tokens too.
    let keys: Vec<_> = sent.iter().map(|record| judge.decode(record.key.as_deref()).to_string()).collect();
    let other_keys: Vec<_> = sent.iter().flat_map(|it| &it.headers).filter(|(name, _)| name.ends_with("key")).collect();
    assert!(!other_keys.is_empty() && other_keys.iter().all(|(_, key)| keys.contains(key)));
}
