//! The connection to the simulator's server.

use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::wire::{self, OraError, Reply, Request};

pub(crate) struct Link {
    pub service: String,
    /// Milliseconds; 0 for none.
    pub call_timeout: AtomicU32,
    pub interrupted: AtomicBool,
    stream: Mutex<TcpStream>,
}

impl Link {
    /// Takes an EZConnect string, a connect descriptor or a name in `$TNS_ADMIN/tnsnames.ora`.
    pub fn open(connect: &str) -> Result<Self, OraError> {
        let (host, port, service) = (easy_connect(connect).or_else(|| descriptor(connect)))
            .or_else(|| descriptor(&tns_entry(connect)?))
            .ok_or_else(|| OraError::new(12154, "TNS:could not resolve the connect identifier specified"))?;
        if host != "127.0.0.1" && host != "localhost" {
            return Err(OraError::new(12545, "Connect failed because target host or object does not exist"));
        }
        let stream =
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).map_err(|_| OraError::new(12541, "TNS:no listener"))?;
        let _ = stream.set_nodelay(true);
        Ok(Self { service, call_timeout: 0.into(), interrupted: false.into(), stream: stream.into() })
    }

    pub fn call(&self, request: &Request) -> Result<Reply, OraError> {
        let mut stream = self.stream.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        self.interrupted.store(false, Relaxed);
        match wire::send(&mut *stream, request).and_then(|()| wire::receive(&mut *stream)) {
            Ok(Reply::Failed(error)) => Err(error),
            Ok(Reply::Stall) => Err(self.stall()),
            Ok(reply) => Ok(reply),
            Err(_) => Err(OraError::new(3113, "end-of-file on communication channel")),
        }
    }

    fn stall(&self) -> OraError {
        let (began, limit) = (Instant::now(), self.call_timeout.load(Relaxed));
        while !self.interrupted.load(Relaxed) {
            if limit != 0 && began.elapsed() >= Duration::from_millis(limit.into()) {
                return OraError::new(3156, "OCI call timed out");
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        OraError::new(1013, "user requested cancel of current operation")
    }
}

type Address = (String, u16, String);

fn easy_connect(connect: &str) -> Option<Address> {
    let (host, rest) = connect.trim_start_matches("tcp:").trim_start_matches('/').split_once(':')?;
    let (port, service) = rest.split_once('/')?;
    Some((host.into(), port.parse().ok()?, service.split('?').next()?.to_uppercase()))
}

fn descriptor(text: &str) -> Option<Address> {
    let text = text.replace(char::is_whitespace, "").to_uppercase();
    let field = |name: &str| Some(text.split_once(&format!("({name}="))?.1.split_once(')')?.0.to_owned());
    Some((field("HOST")?.to_lowercase(), field("PORT")?.parse().ok()?, field("SERVICE_NAME")?))
}

/// Only entries written on one line are found.
fn tns_entry(alias: &str) -> Option<String> {
    let names = std::fs::read_to_string(PathBuf::from(std::env::var_os("TNS_ADMIN")?).join("tnsnames.ora")).ok()?;
    let mut entries = names.lines().filter_map(|line| line.split_once('='));
    Some(entries.find(|(name, _)| name.trim().eq_ignore_ascii_case(alias))?.1.to_owned())
}
