//! The real `oracle` crate against the stand-in and the server.

use std::io::Read;
use std::sync::Once;
use std::time::Duration;

use oracle::sql_type::{Clob, Timestamp};
use oracle::{Connection, InitParams};

use crate::{Alteration, Archive, Call, Fault, Layout, Options, Simulator, TableId, Type, Value};

const ADD_LOG: &str = "BEGIN DBMS_LOGMNR.ADD_LOGFILE(:1, 3); END;";
const START: &str = "BEGIN DBMS_LOGMNR.START_LOGMNR(OPTIONS => :1); END;";
const CHANGES: &str = "SELECT sql_redo FROM v$logmnr_contents WHERE operation_code = 1 AND data_obj# > 0";
const CURRENT_LOG: &str =
    "SELECT MIN(f.member) FROM v$log l JOIN v$logfile f ON f.group# = l.group# WHERE l.status = 'CURRENT'";

fn log_on(simulator: &Simulator, password: &str) -> oracle::Result<Connection> {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        assert!(InitParams::new().oracle_client_lib_dir(Simulator::client_dir()).unwrap().init().unwrap())
    });
    Connection::connect(Simulator::USER, password, simulator.connect("PRIMARY"))
}

fn notes() -> (Simulator, TableId, Connection) {
    let simulator = Simulator::start(Options::default());
    let layout = Layout::new("APP", "NOTE").key("ID", Type::Number(10, 0)).column("BODY", Type::Clob);
    let table = simulator.with(|database| database.create_table(layout));
    let connection = log_on(&simulator, Simulator::PASSWORD).unwrap();
    (simulator, table, connection)
}

fn insert(simulator: &Simulator, table: TableId, id: i64, body: &str) -> u64 {
    simulator.with(|database| {
        database.transact(|database, tx| database.insert(tx, table, [id.into(), Value::from(body)]));
        database.current_scn()
    })
}

fn texts(connection: &Connection, sql: &str) -> oracle::Result<Vec<String>> {
    connection.query_as(sql, &[])?.collect()
}

fn mine_current_log(connection: &Connection) {
    connection.execute(ADD_LOG, &[&texts(connection, CURRENT_LOG).unwrap()[0]]).unwrap();
    connection.execute(START, &[&(16 + 64 + 2048)]).unwrap();
}

fn code<T>(result: oracle::Result<T>) -> Option<i32> {
    result.err()?.oci_code()
}

#[test]
fn mistakes_fail_as_they_would_in_oracle() {
    let (simulator, _, connection) = notes();
    assert_eq!(code(log_on(&simulator, "guess")), Some(1017));
    assert_eq!(code(texts(&connection, "SELECT sequence FROM v$log")), Some(904));
    assert_eq!(code(texts(&connection, r#"SELECT "id" FROM "APP"."NOTE""#)), Some(904));
    assert_eq!(code(texts(&connection, "SELECT name FROM v$databases")), Some(942));
    assert_eq!(code(texts(&connection, "SELECT name FROM v$database WHERE dbid = :1")), Some(1008));
    assert_eq!(code(texts(&connection, CHANGES)), Some(1306));
    assert_eq!(code(connection.execute("DELETE FROM anything", &[])), Some(1031));
}

#[test]
fn older_redo_turns_raw_after_ddl() {
    let (simulator, table, connection) = notes();
    insert(&simulator, table, 7, "x");
    mine_current_log(&connection);
    assert_eq!(
        texts(&connection, CHANGES).unwrap(),
        [r#"insert into "APP"."NOTE"("ID","BODY") values ('7',EMPTY_CLOB())"#]
    );
    simulator.with(|database| database.alter(table, Alteration::DropColumns(vec!["BODY".into()])));
    let raw = r#"insert into "APP"."NOTE"("COL 1","COL 2") values (HEXTORAW('c108'),HEXTORAW(''))"#;
    assert_eq!(texts(&connection, CHANGES).unwrap(), [raw]);
}

#[test]
fn flashback_queries_see_the_past_until_its_undo_is_gone() {
    let (simulator, table, connection) = notes();
    let body = "Ωμέγα ".repeat(20_000);
    let scn = insert(&simulator, table, 1, &body);
    insert(&simulator, table, 2, "later");
    let query = r#"SELECT "BODY" FROM "APP"."NOTE" AS OF SCN :1 ORDER BY "ID" DESC FETCH FIRST :2 ROWS ONLY"#;
    assert_eq!(connection.query_row_as::<String>(query, &[&scn, &1]).unwrap(), body);

    let mut statement = connection.statement(query).lob_locator().build().unwrap();
    let mut streamed = Vec::<u8>::new();
    let mut lob = statement.query_row_as::<Clob>(&[&scn, &1]).unwrap();
    let mut piece = [0; 1000];
    while let length @ 1.. = lob.read(&mut piece).unwrap() {
        streamed.extend(&piece[..length]);
    }
    assert_eq!(streamed, body.as_bytes());

    simulator.with(|database| database.oldest_undo = scn + 1);
    assert_eq!(code(connection.query_row_as::<String>(query, &[&scn, &1])), Some(1555));
}

#[test]
fn dates_and_wide_numbers_arrive_exactly() {
    let simulator = Simulator::start(Options { first_scn: 1 << 62, clock: Some(86_399), ..Options::default() });
    let connection = log_on(&simulator, Simulator::PASSWORD).unwrap();
    let query = "SELECT d.current_scn, l.first_time FROM v$database d, v$log l WHERE l.thread# = :thread";
    let (scn, time): (u64, Timestamp) = connection.query_row_as_named(query, &[("thread", &1)]).unwrap();
    assert_eq!(
        (scn, time.to_string()),
        (simulator.with(|database| database.current_scn()), "1970-01-01 23:59:59".into())
    );
}

#[test]
fn faults_strike_the_calls_they_are_aimed_at() {
    let (simulator, table, connection) = notes();
    insert(&simulator, table, 1, "x");
    let sequence = simulator.with(|database| database.current_sequence(1));
    mine_current_log(&connection);
    simulator.inject(Fault::reuse_logs());
    assert_eq!(code(texts(&connection, CHANGES)), Some(310));

    simulator.with(|database| database.set_archive(1, sequence, Archive::Unreadable));
    let archived = texts(&connection, "SELECT name FROM v$archived_log ORDER BY sequence#").unwrap();
    assert_eq!(code(connection.execute(ADD_LOG, &[&archived[0]])), Some(1284));

    simulator.inject(Fault::stall().on(Call::Ping));
    connection.set_call_timeout(Some(Duration::from_millis(1))).unwrap();
    assert_eq!(connection.ping().unwrap_err().dpi_code(), Some(1067));

    simulator.kill_sessions();
    assert_eq!(connection.ping().unwrap_err().dpi_code(), Some(1080));
}
