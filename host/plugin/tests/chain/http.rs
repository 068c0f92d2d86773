//! The HTTP grant, against servers on loopback.

use std::io::{Cursor, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::{X509, X509NameBuilder, extension};
use openssl::{asn1::Asn1Time, hash::MessageDigest, pkey::PKey, rsa::Rsa};
use orefine_model::StoredState;
use orefine_plugin::{ChainOptions, PluginConfig};

use crate::rig::*;

type Response = tiny_http::Response<Cursor<Vec<u8>>>;

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
    _unanswered: Option<TcpListener>,
}

impl Server {
    /// `answer` gets the number of earlier requests, and the path.
    pub fn start(answer: impl Fn(usize, &str) -> Response + Send + 'static) -> Self {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let (url, requests) = (format!("http://{}", server.server_addr()), Arc::<Mutex<Vec<_>>>::default());
        let seen = requests.clone();
        std::thread::spawn(move || {
            for (count, mut request) in server.incoming_requests().enumerate() {
                let body = std::io::read_to_string(request.as_reader()).unwrap();
                let header =
                    |name| request.headers().iter().find(|it| it.field.equiv(name)).map(|it| it.value.as_str());
                assert_ne!(header("host"), Some("forged"));
                let credentials = header("authorization").unwrap_or("nobody's");
                seen.lock().unwrap().push(format!("{} {} [{credentials}] {body}", request.method(), request.url()));
                let response = answer(count, request.url());
                drop(request.respond(response));
            }
        });
        Self { url, requests, _unanswered: None }
    }

    /// It takes connections and never answers.
    pub fn silent() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Self { url, requests: Arc::default(), _unanswered: Some(listener) }
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn reply(status: u16, body: &str) -> Response {
    Response::from_string(body).with_status_code(status)
}

fn redirect(status: u16, to: &str) -> Response {
    reply(status, "").with_header(tiny_http::Header::from_bytes("Location", to).unwrap())
}

fn granted(grants: &str) -> PluginConfig {
    on_note(&format!("grants.http = [{grants}]\non_error = 'skip'\nlimits.retry_for = '0s'"))
}

#[test]
fn the_host_adds_credentials_and_any_status_is_a_response() {
    let server = Server::start(|_, _| reply(404, "no such token"));
    let config = granted(&format!("{{ url = '{}', headers.Authorization = 'Bearer secret' }}", server.url));
    let output = run(config, &[&format!("post {}/tokens?v=1", server.url)]).unwrap();
    assert_eq!(output, ["c 1|404 no such token|-"]);
    assert_eq!(server.requests(), ["POST /tokens?v=1 [Bearer secret] payload"]);
}

#[test]
fn another_host_or_path_is_denied_even_under_skip() {
    let (server, other) = (Server::start(|_, _| reply(200, "")), Server::start(|_, _| reply(200, "")));
    let config = granted(&format!("{{ url = '{}/v1/' }}", server.url));
    let line = format!("grants.http = [{{ url = \"{}\" }}]", other.url);
    let message = fails(run(config.clone(), &[&format!("get {}/v1/private", other.url)]), Some(7007), &[&line]);
    assert!(!message.contains("private"), "{message}");
    for path in ["/", "/v10", "/v1/../admin", "/v1/%2e%2e/admin", "/v1/..%2Fadmin"] {
        fails(run(config.clone(), &[&format!("get {}{path}", server.url)]), Some(7007), &["that path of"]);
    }
    assert!(run(config.clone(), &[&format!("trace {}/v1", server.url)]).unwrap().is_empty());
    assert!(server.requests().is_empty() && other.requests().is_empty());
    assert_eq!(run(config, &[&format!("get {}/v1/a", server.url)]).unwrap(), ["c 1|200 |-"]);
}

#[test]
fn each_hop_of_a_redirect_needs_its_own_grant_and_gets_only_its_own_credentials() {
    let target = Server::start(|_, _| reply(200, "arrived"));
    let to = format!("{}/there", target.url);
    let first = Server::start(move |_, path| match path {
        "/round" => redirect(302, "/round"),
        _ => redirect(path[1..].parse().unwrap(), &to),
    });
    let own = format!("{{ url = '{}', headers.Authorization = 'secret' }}", first.url);
    let order = |path: &str| format!("post {}/{path}", first.url);
    fails(run(granted(&own), &[&order("307")]), Some(7007), &[&target.url]);
    assert!(target.requests().is_empty());

    let both = granted(&format!("{own}, {{ url = '{}' }}", target.url));
    let output = run(both.clone(), &[&order("307"), &order("303")]).unwrap();
    assert_eq!(output, ["c 1|200 arrived|-", "c 2|200 arrived|-"]);
    assert_eq!(target.requests(), ["POST /there [nobody's] payload", "GET /there [nobody's] "]);
    fails(run(both, &[&order("round")]), Some(1021), &["redirects without end"]);
}

#[test]
fn a_silent_service_is_an_outage_and_a_huge_reply_is_over_the_limit() {
    let call = |server: &Server, limits: &str| {
        let config = on_note(&format!("grants.http = [{{ url = '{}' }}]\nlimits = {{ {limits} }}", server.url));
        run(config, &[&format!("get {}", server.url)])
    };
    fails(call(&Server::silent(), "time = '1s', retry_for = '0s'"), Some(1021), &["waiting for an HTTP reply"]);
    let lavish = Server::start(|_, _| reply(200, &"x".repeat(2 << 20)));
    fails(call(&lavish, "output = '1MiB'"), Some(7005), &["larger than 1.0 MiB"]);
}

#[test]
fn canned_replies_stand_in_for_the_network_but_not_for_the_grant() {
    let server = Server::start(|_, _| reply(200, "real"));
    let replies =
        serde_json::json!([{"method": "post", "url": server.url, "request_body": "payload", "body": "canned"}]);
    let call = |grants: &str, method: &str| {
        let options = ChainOptions { canned_http: serde_json::from_value(replies.clone()).unwrap(), ..options() };
        let mut chain = start_with(&[granted(grants)], options, &notes(), &StoredState::default())?;
        Ok(show(&chain.apply(inserts(&[&format!("{method} {}", server.url)]))?))
    };
    let grant = format!("{{ url = '{}' }}", server.url);
    assert_eq!(call(&grant, "post").unwrap(), ["c 1|200 canned|-"]);
    fails(call(&grant, "get"), Some(7007), &["no canned reply answers GET"]);
    fails(call("", "post"), Some(7007), &["may not send"]);
    assert!(server.requests().is_empty());
}

/// The URL and the self-signed certificate of a server that answers `secure`.
fn tls_server() -> Result<(String, Vec<u8>), Box<dyn std::error::Error>> {
    let key = PKey::from_rsa(Rsa::generate(2048)?)?;
    let mut name = X509NameBuilder::new()?;
    name.append_entry_by_text("CN", "test")?;
    let (name, mut builder) = (name.build(), X509::builder()?);
    builder.set_version(2)?;
    builder.set_subject_name(&name)?;
    builder.set_issuer_name(&name)?;
    builder.set_pubkey(&key)?;
    builder.set_not_before(&*Asn1Time::from_unix(0)?)?;
    builder.set_not_after(&*Asn1Time::days_from_now(1)?)?;
    let address =
        extension::SubjectAlternativeName::new().ip("127.0.0.1").build(&builder.x509v3_context(None, None))?;
    builder.append_extension(address)?;
    builder.sign(&key, MessageDigest::sha256())?;
    let certificate = builder.build();

    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls())?;
    acceptor.set_private_key(&key)?;
    acceptor.set_certificate(&certificate)?;
    let (acceptor, listener) = (acceptor.build(), TcpListener::bind("127.0.0.1:0")?);
    let url = format!("https://{}", listener.local_addr()?);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().filter_map(|stream| acceptor.accept(stream.ok()?).ok()) {
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nsecure").unwrap();
        }
    });
    Ok((url, certificate.to_pem()?))
}

#[test]
fn a_private_authority_is_trusted_only_where_it_is_named() {
    let (url, pem) = tls_server().unwrap();
    let ca = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca, pem).unwrap();
    let order = format!("get {url}");
    fails(run(granted(&format!("{{ url = '{url}' }}")), &[&order]), Some(1021), &["certificate"]);
    // A plugin that panics on getting no answer is retried all the same, and not skipped.
    fails(run(granted(&format!("{{ url = '{url}' }}")), &[&format!("insist {url}")]), Some(1021), &["certificate"]);
    let output = run(granted(&format!("{{ url = '{url}', ca = {:?} }}", ca.path())), &[&order]).unwrap();
    assert_eq!(output, ["c 1|200 secure|-"]);
}
