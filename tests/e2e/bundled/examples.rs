//! The examples in `plugins/examples`, built from source.

use serde_json::{Value, json};
use tiny_http::{Response, Server};

use super::{built, delivered, pipeline, replay};

/// A black PNG of 64 by 32 pixels, in hex.
const PICTURE: &str = "89504e470d0a1a0a0000000d494844520000004000000020080000000087f621580000001849444154\
                       78da63601805a360148c8251300a46c128400500082000014ed1dbf70000000049454e44ae426082";

#[test]
fn thumbnail_shrinks_what_the_rows_mime_type_calls_a_picture() {
    let write = |(id, mime_type)| {
        [
            format!(r#"insert into "SHOP"."FILES"("ID","MIME","DATA") values ('{id}','{mime_type}',EMPTY_BLOB())"#),
            format!(
                r#"update "SHOP"."FILES" set "DATA" = HEXTORAW('{PICTURE}') where "ID" = '{id}' and "MIME" = '{mime_type}'"#
            ),
        ]
    };
    let statements = [(1, "image/png"), (2, "application/pdf")].map(write).concat();
    let schema = "CREATE TABLE SHOP.FILES (ID NUMBER(9) PRIMARY KEY, MIME VARCHAR2(40), DATA BLOB);";
    let plugin = format!(
        "[[plugin]]\nuse = {:?}\nconfig = {{ column = 'DATA', mime_column = 'MIME', pixels = 16 }}",
        built("thumbnail")
    );
    let rows = delivered(&pipeline(schema, &statements, &plugin), "shop.SHOP.FILES");

    let small = const_hex::decode(rows[0]["DATA"].as_str().unwrap()).unwrap();
    assert_eq!((&small[1..4], &small[12..24]), (&b"PNG"[..], &b"IHDR\0\0\0\x10\0\0\0\x08"[..]));
    assert_eq!(rows[1]["DATA"], PICTURE);
}

#[test]
fn tokenize_asks_once_for_500_rows_and_again_if_the_service_is_busy() {
    let server = Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}/tokens", server.server_addr());
    let service = std::thread::spawn(move || {
        [503, 200].map(|status| {
            let mut request = server.recv().unwrap();
            let question: Value = serde_json::from_reader(request.as_reader()).unwrap();
            let values = question["values"].as_array().unwrap();
            let tokens: Vec<_> = values.iter().map(|value| value.as_str().unwrap().replace("card", "token")).collect();
            request
                .respond(Response::from_string(json!({"tokens": tokens}).to_string()).with_status_code(status))
                .unwrap();
            values.len()
        })
    });
    let insert = |id| format!(r#"insert into "SHOP"."CARDS"("ID","PAN") values ('{id}','card-{id}')"#);
    let plugin = format!(
        "[[plugin]]
        use = {:?}
        config = {{ url = '{url}', columns = ['PAN'] }}
        grants.http = [{{ url = '{url}' }}]
        limits.retry_for = '1m'",
        built("tokenize")
    );
    let schema = "CREATE TABLE SHOP.CARDS (ID NUMBER(9) PRIMARY KEY, PAN VARCHAR2(19));";
    let changes = replay(&pipeline(schema, &(0..500).map(insert).collect::<Vec<_>>(), &plugin));

    let expected = (0..500).map(|id| json!(["c", null, {"ID": id.to_string(), "PAN": format!("token-{id}")}]));
    assert_eq!(changes, expected.collect::<Value>());
    assert_eq!(service.join().unwrap(), [500, 500]);
}
