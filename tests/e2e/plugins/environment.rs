//! What the process's variables and limits do to the sandbox and its grants.

use std::process::Command;
use std::time::Duration;

use orefine_tests::{Running, Workspace, binary};
use tiny_http::{Header, Request, Response};

use super::Gate;

fn workspace(note: &str, plugins: &str) -> Workspace {
    let workspace = Workspace::new();
    let insert = format!(r#"insert into "SHOP"."T"("ID","NOTE") values ('1','{note}')"#);
    let schema = "CREATE TABLE SHOP.T (ID NUMBER(9) PRIMARY KEY, NOTE VARCHAR2(80));";
    workspace.capture("capture", schema, &[&insert, "commit"]);
    workspace
        .write("orefine.toml", format!("name = 'shop'\nsource.capture = 'capture'\nsink.files.dir = 'out'\n{plugins}"));
    workspace
}

/// Runs the pipeline with a proxy and these variables, and returns the headers that `server` got. The proxy gets nothing.
fn headers_sent(workspace: &Workspace, server: &Gate, variables: &[(&str, &str)]) -> Vec<Header> {
    let (proxy, mut run) = (Gate::new(), workspace.command(&["run"]));
    run.envs(["HTTP_PROXY", "http_proxy", "ALL_PROXY"].map(|name| (name, proxy.url()))).envs(variables.iter().copied());
    let mut running = Running::start(run.env_remove("NO_PROXY").env_remove("no_proxy"));
    let request: Request = loop {
        assert!(proxy.0.try_recv().unwrap().is_none(), "the proxy got the request");
        assert!(!running.has_ended(), "{}", running.stderr());
        if let Some(request) = server.0.recv_timeout(Duration::from_millis(50)).unwrap() {
            break request;
        }
    };
    let headers = request.headers().to_vec();
    request.respond(Response::from_string("").with_header("ETag: \"1\"".parse::<Header>().unwrap())).unwrap();
    running.wait().succeeds();
    headers
}

#[test]
fn a_plain_request_does_not_go_through_a_proxy() {
    let server = Gate::new();
    let headers = headers_sent(&workspace(&format!("post {}", server.url()), &server.puppet_on("NOTE")), &server, &[]);
    assert!(headers.iter().any(|header| header.field.equiv("authorization")));
}

#[test]
fn keys_in_the_config_replace_only_the_credentials_of_the_environment() {
    let server = Gate::new();
    let plugin = format!(
        "[[plugin]]
        use = 'lob-offload'
        config.columns = ['NOTE']
        grants.store = 's3://bucket'
        grants.s3 = {{ endpoint = '{}', access_key_id = 'from-config', secret_access_key = 'secret' }}",
        server.url()
    );
    let variables =
        [("AWS_SERVER_SIDE_ENCRYPTION", "aws:kms"), ("AWS_ACCESS_KEY_ID", "other"), ("AWS_SESSION_TOKEN", "other")];
    let headers = headers_sent(&workspace("text", &plugin), &server, &variables);
    let header = |name| headers.iter().find(|header| header.field.equiv(name)).map(|header| header.value.as_str());
    assert_eq!((header("x-amz-server-side-encryption"), header("x-amz-security-token")), (Some("aws:kms"), None));
    assert!(header("authorization").unwrap().contains("from-config"));
}

#[test]
fn plugins_run_where_address_space_is_limited() {
    let workspace = workspace("secret", "[[plugin]]\nuse = 'mask'\nconfig.columns = ['NOTE']");
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -v 4194304 && exec \"$0\" run"]).arg(binary()).current_dir(workspace.path(""));
    // The C library reserves addresses for each thread, and so more on a larger machine.
    Running::start(limited.env("MALLOC_ARENA_MAX", "4")).wait().succeeds();
    assert_eq!(workspace.avro_files("out/shop.SHOP.T")[0]["after"]["NOTE"], "***");
}
