//! The plugin host inside the binary. `host/plugin/tests` has the many cases that need no pipeline.

mod canary;
mod dead_letters;
mod environment;
mod operating;
mod s3;
mod stalls;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

/// The guest in `tests/guests/puppet`, which does what each cell tells it.
static PUPPET: LazyLock<PathBuf> = LazyLock::new(|| xtask::guest::puppet().unwrap());

/// Holds a pipeline still in the middle of a plugin's call, by leaving its request unanswered.
struct Gate(tiny_http::Server);

impl Gate {
    fn new() -> Self {
        Self(tiny_http::Server::http("127.0.0.1:0").unwrap())
    }

    fn url(&self) -> String {
        format!("http://{}", self.0.server_addr())
    }

    /// The puppet on `column`, allowed to come here. A cell that reads `get URL` makes it do so.
    fn puppet_on(&self, column: &str) -> String {
        let (file, url) = (&*PUPPET, self.url());
        format!(
            "[[plugin]]\nuse = {file:?}\nconfig.columns = '{column}'\n\
             grants.http = [{{ url = '{url}' }}]\nlimits.time = '5m'\n"
        )
    }

    /// Waits for the plugin, does `meanwhile`, and lets it go on.
    fn hold<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        let request = self.0.recv_timeout(Duration::from_secs(240)).unwrap().expect("the plugin sends a request");
        let outcome = meanwhile();
        request.respond(tiny_http::Response::from_string("passed")).unwrap();
        outcome
    }
}
