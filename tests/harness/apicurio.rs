//! A real schema registry: Apicurio, through its Confluent-compatible API.

use std::sync::OnceLock;

use serde_json::{Value, json};
use xtask::{process, tools};

use crate::{Server, free_port, wait_until};

/// Every subject is under BACKWARD.
pub struct Apicurio {
    pub url: String,
    _server: Server,
}

impl Apicurio {
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Apicurio> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    fn start() -> Self {
        let (port, folder) =
            (free_port(), tempfile::Builder::new().prefix("orefine-registry").tempdir().unwrap().keep());
        let mut java = process::command(tools::java().unwrap());
        java.args(["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dquarkus.http.host=127.0.0.1"]);
        java.arg(format!("-Dquarkus.http.port={port}")).arg("-jar").arg(tools::apicurio_jar().unwrap());
        let _server = Server::start(&java, &folder, port);
        let (base, rule) =
            (format!("http://127.0.0.1:{port}/apis"), json!({"type": "COMPATIBILITY", "config": "BACKWARD"}));
        wait_until("the registry takes its rule", || {
            let request = reqwest::blocking::Client::new().post(format!("{base}/registry/v2/admin/rules")).json(&rule);
            request.send().is_ok_and(|reply| reply.status().is_success())
        });
        Self { url: format!("{base}/ccompat/v6"), _server }
    }

    pub fn versions(&self, subject: &str) -> usize {
        let reply = reqwest::blocking::get(format!("{}/subjects/{subject}/versions", self.url)).unwrap();
        reply.json::<Value>().unwrap().as_array().map_or(0, Vec::len)
    }
}
