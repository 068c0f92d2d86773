//! The store grant: a folder, and an S3 stand-in that fails on demand. `tests/e2e` has a real S3 server.

use orefine_model::StoredState;
use orefine_plugin::{ChainOptions, PluginConfig};

use crate::http::{Server, reply};
use crate::rig::*;

fn on_s3(server: &Server, lines: &str) -> PluginConfig {
    let s3 = format!("{{ endpoint = '{}', access_key_id = 'id', secret_access_key = 'secret' }}", server.url);
    on_note(&format!("grants.store = 's3://bucket/some/prefix'\ngrants.s3 = {s3}\non_error = 'skip'\n{lines}"))
}

#[test]
fn an_object_lands_under_the_granted_folder_and_cannot_climb_out() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().canonicalize().unwrap().join("store");
    let config = on_note(&format!("grants.store = {folder:?}\non_error = 'dead-letter'"));
    let output = run(config.clone(), &["put a b/100%?é"]).unwrap();
    assert_eq!(output, [format!("c 1|file://{}/a%20b/100%25%3F%C3%A9|-", folder.display())]);
    assert_eq!(std::fs::read(folder.join("a b/100%?é")).unwrap(), b"content");

    let outside = parent.path().join("secret");
    for name in ["../secret", "a/../../secret", "..\\secret", outside.to_str().unwrap()] {
        let message = fails(run(config.clone(), &[&format!("put {name}")]), Some(7007), &["outside file://"]);
        assert!(!message.contains("secret") && !outside.exists(), "{message}");
    }
    let malformed = ["put ", "put a//b", "put ./a", "put a/", "put a\tb", &format!("put {}", "n".repeat(300))];
    assert_eq!(start(&[config]).unwrap().apply(inserts(&malformed)).unwrap().dead_letters.len(), malformed.len());
}

#[test]
fn without_the_grant_the_pipeline_stops_even_under_skip() {
    fails(run(on_note("on_error = 'skip'"), &["a", "put x"]), Some(7007), &["grants = { store", "SCN 102"]);
}

#[test]
fn discarded_writes_still_get_their_urls() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().canonicalize().unwrap().join("store");
    let server = Server::start(|_, _| reply(500, ""));
    for (config, url) in [
        (on_note(&format!("grants.store = {folder:?}")), format!("file://{}/x", folder.display())),
        (on_s3(&server, ""), "s3://bucket/some/prefix/x".to_owned()),
    ] {
        let options = ChainOptions { discard_store_writes: true, ..options() };
        let mut chain = start_with(&[config], options, &notes(), &StoredState::default()).unwrap();
        assert_eq!(show(&chain.apply(inserts(&["put x"])).unwrap()), [format!("c 1|{url}|-")]);
    }
    assert!(!folder.exists() && server.requests().is_empty());
}

#[test]
fn an_outage_is_waited_out_and_never_skipped() {
    let down_at_first = || {
        Server::start(|count, _| match count {
            ..5 => reply(503, "<Error><Code>SlowDown</Code><Key>private</Key></Error>"),
            _ => reply(200, "").with_header("ETag: \"1\"".parse::<tiny_http::Header>().unwrap()),
        })
    };
    let server = down_at_first();
    assert_eq!(run(on_s3(&server, ""), &["put x"]).unwrap(), ["c 1|s3://bucket/some/prefix/x|-"]);
    assert!(server.requests()[5].starts_with("PUT /bucket/some/prefix/x "), "{:?}", server.requests());

    let outcome = run(on_s3(&down_at_first(), "limits.retry_for = '0s'"), &["put private"]);
    let message = fails(outcome, Some(1020), &["503 Service Unavailable, SlowDown"]);
    assert!(!message.contains("private"), "{message}");
}

#[test]
fn a_store_that_hangs_is_not_the_plugins_fault() {
    let server = Server::silent();
    let outcome = run(on_s3(&server, "limits = { time = '1s', retry_for = '0s' }"), &["put x"]);
    fails(outcome, Some(1020), &["still waiting for its store"]);
}

#[test]
fn a_refusal_stops_at_once() {
    for (status, code, text) in [
        (403, "AccessDenied", "AccessDenied"),
        (400, "ExpiredToken", "ExpiredToken"),
        (400, "AuthorizationHeaderMalformed", "region"),
        (301, "PermanentRedirect", "another region"),
    ] {
        let server = Server::start(move |_, _| reply(status, &format!("<Error><Code>{code}</Code></Error>")));
        fails(run(on_s3(&server, "limits.retry_for = '0s'"), &["put x"]), Some(7011), &[text]);
    }
    let slow = Server::start(|_, _| reply(400, "<Error><Code>RequestTimeout</Code></Error>"));
    fails(run(on_s3(&slow, "limits.retry_for = '0s'"), &["put x"]), Some(1020), &["RequestTimeout"]);
}
