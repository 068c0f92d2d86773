//! Child processes that serve on loopback and never outlive the tests.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant, SystemTime};

/// Only a hang takes this long, even on a busy machine.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(300);

/// A shell holds the server until its input closes, which happens however the test process ends.
/// It removes the server's folder unless it was told to keep it.
const KEEPER: &str =
    r#"folder=$1; shift; "$@" </dev/null & read -r keep; kill -9 $!; wait; [ "$keep" ] || rm -rf "$folder""#;

pub struct Server {
    keeper: Child,
    log: PathBuf,
}

impl Server {
    /// Starts `command` and waits for it to listen on `port`. Dropping the server removes `folder`.
    pub fn start(command: &Command, folder: &Path, port: u16) -> Self {
        let log = folder.join("server.log");
        let file = File::options().create(true).append(true).open(&log).unwrap();
        let keeper = Command::new("sh")
            .args(["-c", KEEPER, "sh"])
            .arg(folder)
            .arg(command.get_program())
            .args(command.get_args())
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .stdin(Stdio::piped())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        let server = Self { keeper, log };
        let started = Instant::now();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(started.elapsed() < TIME_LIMIT, "{:?} does not listen:\n{}", command.get_program(), server.log());
            std::thread::sleep(Duration::from_millis(100));
        }
        server
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Kills the server and keeps its folder, for a restart.
    pub fn kill(mut self) {
        std::io::Write::write_all(self.keeper.stdin.as_mut().unwrap(), b"keep\n").unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.keeper.wait();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A name that no other test uses, on this broker or in this bucket. It is no other's prefix.
pub fn unique_name(stem: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() % 1_000_000;
    format!("{stem}_{}_{seconds}_{}x", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < TIME_LIMIT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}
