//! The source host's side. It opens only files that it has listed itself, never a path that a receiver sends.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use openssl::sha::{Sha256, sha256};
use openssl::ssl::{SslAcceptor, SslStream};
use orefine_model::settings::Secret;

use crate::log_name::{LogFormat, identify};
use crate::protocol::{Connection, OfferedLog, ShipReply, ShipRequest, VERSION, copy_hashed, unexpected_message};

const MOST_CONNECTIONS: usize = 64;
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// This is long because a receiver that resumes a transfer first computes the checksum of the part that it has.
const RECEIVER_TIMEOUT: Duration = Duration::from_secs(300);

/// Offers the archived logs in a folder to receivers that know the token.
pub struct Server {
    pub dir: PathBuf,
    pub formats: Vec<LogFormat>,
    /// How long a log must be unchanged to count as completely archived.
    pub settle: Duration,
    pub token: Secret,
    pub acceptor: SslAcceptor,
}

type Peer = Connection<SslStream<TcpStream>>;
type Logs = BTreeMap<String, (PathBuf, OfferedLog)>;

impl Server {
    /// How many logs the folder holds now, counting those that are still being written.
    pub fn count_logs(&self) -> io::Result<usize> {
        Ok(self.find_logs()?.len())
    }

    /// Serves each receiver on a thread of its own, until the process ends.
    pub fn listen(self, listener: &TcpListener) -> ! {
        let server = Arc::new(self);
        loop {
            match listener.accept() {
                Ok((_, peer)) if Arc::strong_count(&server) > MOST_CONNECTIONS => {
                    tracing::warn!(%peer, "turned away: {MOST_CONNECTIONS} connections are open");
                }
                Ok((stream, peer)) => {
                    let server = Arc::clone(&server);
                    std::thread::spawn(move || {
                        server
                            .serve_connection(stream)
                            .unwrap_or_else(|error| tracing::warn!(%peer, "connection ended: {error}"));
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    std::thread::sleep(Duration::from_secs(1));
                }
            }
        }
    }

    fn serve_connection(&self, stream: TcpStream) -> io::Result<()> {
        let mut peer = self.authenticate(stream)?;
        let mut logs = Logs::new();
        while let Some(request) = peer.receive()? {
            match request {
                ShipRequest::List => logs = self.list(&mut peer)?,
                ShipRequest::Fetch { name, offset } => match logs.get(&name) {
                    Some((path, log)) => send_log(&mut peer, path, log, offset)?,
                    None => peer.send(&ShipReply::Failed { reason: format!("{name} is not on offer") })?,
                },
                ShipRequest::Hello { .. } => return Err(unexpected_message()),
            }
        }
        Ok(())
    }

    fn authenticate(&self, stream: TcpStream) -> io::Result<Peer> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(GREETING_TIMEOUT))?;
        stream.set_write_timeout(Some(RECEIVER_TIMEOUT))?;
        let mut peer = Connection::new(self.acceptor.accept(stream).map_err(io::Error::other)?);
        let Some(ShipRequest::Hello { version, token }) = peer.receive()? else {
            return Err(unexpected_message());
        };
        // Comparing digests, which all have the same length, keeps the time taken from revealing the token's length.
        let reason = if !openssl::memcmp::eq(&sha256(token.as_bytes()), &sha256(self.token.expose().as_bytes())) {
            "the token is wrong".to_owned()
        } else if version != VERSION {
            format!("the receiver speaks version {version} of the protocol, and the server {VERSION}")
        } else {
            peer.stream().get_ref().set_read_timeout(Some(RECEIVER_TIMEOUT))?;
            peer.send(&ShipReply::Welcome { formats: self.formats.clone() })?;
            return Ok(peer);
        };
        peer.send(&ShipReply::Refused { reason: reason.clone() })?;
        Err(io::Error::other(reason))
    }

    fn list(&self, peer: &mut Peer) -> io::Result<Logs> {
        let mut logs = self.find_logs().or_else(|error| report(peer, error))?;
        // A file dated far in the future comes from a wrong clock, not from an archiver that is still writing it.
        let is_settled =
            |log: &OfferedLog| log.modified_at().elapsed().unwrap_or_else(|ahead| ahead.duration()) >= self.settle;
        logs.retain(|_, (_, log)| is_settled(log));
        logs.values().try_for_each(|(_, log)| peer.send(&ShipReply::Log(log.clone())))?;
        peer.send(&ShipReply::End)?;
        Ok(logs)
    }

    fn find_logs(&self) -> io::Result<Logs> {
        let mut logs = Logs::new();
        let mut folders = vec![self.dir.clone()];
        while let Some(folder) = folders.pop() {
            match self.read_folder(&folder, &mut folders, &mut logs) {
                // RMAN removes a day's folder with its last log, and only root can read `lost+found`.
                Err(error)
                    if folder != self.dir
                        && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
                {
                    tracing::debug!("skipping {}: {error}", folder.display());
                }
                other => other.map_err(|error| io::Error::other(format!("{}: {error}", folder.display())))?,
            }
        }
        Ok(logs)
    }

    fn read_folder(&self, folder: &Path, folders: &mut Vec<PathBuf>, logs: &mut Logs) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let metadata = match entry.metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                other => other?,
            };
            let name = entry.file_name().into_string().unwrap_or_default();
            if metadata.is_dir() {
                folders.push(entry.path());
            } else if metadata.is_file() && identify(&self.formats, &name).is_some() {
                let log = OfferedLog::of_file(&name, &metadata)?;
                if let Some((other, _)) = logs.insert(name, (entry.path(), log)) {
                    return Err(io::Error::other(format!(
                        "{} is here too; offer one destination only",
                        other.display()
                    )));
                }
            }
        }
        Ok(())
    }
}

/// Tells the receiver why the connection ends.
fn report<T>(peer: &mut Peer, error: io::Error) -> io::Result<T> {
    peer.send(&ShipReply::Failed { reason: error.to_string() })?;
    Err(error)
}

fn send_log(peer: &mut Peer, path: &Path, log: &OfferedLog, offset: u64) -> io::Result<()> {
    let check_unchanged = |file: &File| match OfferedLog::of_file(&log.name, &file.metadata()?)? == *log {
        true => Ok(()),
        false => Err(io::Error::other("the log changed on the source host")),
    };
    let mut checksum = Sha256::new();
    let mut open = || {
        let mut file = File::open(path)?;
        check_unchanged(&file)?;
        copy_hashed(&mut file, &mut io::sink(), offset, &mut checksum)?;
        Ok(file)
    };
    let mut file = match open() {
        Ok(file) => file,
        Err::<_, io::Error>(error) => {
            return peer.send(&ShipReply::Failed { reason: format!("{}: {error}", log.name) });
        }
    };
    peer.send(&ShipReply::Log(log.clone()))?;
    copy_hashed(&mut file, peer.stream(), log.size.saturating_sub(offset), &mut checksum)?;
    match check_unchanged(&file) {
        Ok(()) => peer.send(&ShipReply::Checksum { sha256: checksum.finish() }),
        Err(error) => peer.send(&ShipReply::Failed { reason: error.to_string() }),
    }
}
