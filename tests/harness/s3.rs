//! A real S3 server, MinIO, on loopback.

use std::process::Command;
use std::sync::OnceLock;

use xtask::{process, tools};

use crate::{Server, free_port, python, unique_name};

pub struct S3 {
    /// `http://127.0.0.1:port`.
    pub endpoint: String,
    _server: Server,
}

impl S3 {
    pub const ACCESS_KEY: &str = "orefine-test";
    pub const SECRET_KEY: &str = "orefine-test-secret";
    pub const REGION: &str = "us-east-1";

    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<S3> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    fn start() -> Self {
        let folder = tempfile::Builder::new().prefix("orefine-s3").tempdir().unwrap().keep();
        let port = free_port();
        let mut minio = Command::new(tools::s3_server().unwrap());
        minio.args(["server", "--quiet", "--address", &format!("127.0.0.1:{port}"), "--certs-dir"]);
        minio.arg(folder.join("certs")).arg(folder.join("data"));
        minio.envs([("MINIO_ROOT_USER", Self::ACCESS_KEY), ("MINIO_ROOT_PASSWORD", Self::SECRET_KEY)]);
        minio.envs([("MINIO_BROWSER", "off"), ("MINIO_UPDATE", "off")]);
        Self { endpoint: format!("http://127.0.0.1:{port}"), _server: Server::start(&minio, &folder, port) }
    }

    /// Creates an empty bucket and returns its name.
    pub fn bucket(&self) -> String {
        let name = unique_name("bucket").replace('_', "-");
        process::read(self.client().args(["create", &name])).unwrap();
        name
    }

    /// The keys in a bucket.
    pub fn list(&self, bucket: &str) -> Vec<String> {
        process::read(self.client().args(["list", bucket])).unwrap().lines().map(str::to_owned).collect()
    }

    /// An object's content, fetched by a client that we did not write.
    pub fn get(&self, bucket: &str, key: &str) -> Vec<u8> {
        let output = self.client().args(["get", bucket, key]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn client(&self) -> Command {
        let mut client = python("s3_client.py");
        client.args([self.endpoint.trim_start_matches("http://"), Self::ACCESS_KEY, Self::SECRET_KEY, Self::REGION]);
        client
    }
}
