//! The source host's side. It only reads, and only files that it found by itself.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use openssl::sha::{Sha256, sha256};
use openssl::ssl::{SslAcceptor, SslStream};
use orefine_model::settings::{Secret, Span};
use orefine_model::{Error, Result};

use super::log_name::{LogFormat, USUAL_FORMATS, identify};
use super::protocol::{Connection, Log, Reply, Request, VERSION, copy_hashed, unexpected_message};
use super::{read_token, tls};

const MOST_CONNECTIONS: usize = 64;
const GREETING_PATIENCE: Duration = Duration::from_secs(10);
/// A receiver that resumes first reads what it already has.
const RECEIVER_PATIENCE: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Args {
    /// The folder that Oracle archives to; its subfolders count too, and symbolic links do not
    #[arg(long, value_name = "FOLDER")]
    dir: PathBuf,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:7521")]
    listen: SocketAddr,
    /// This host's certificate chain, as PEM
    #[arg(long, value_name = "FILE")]
    cert: PathBuf,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// A file with the token that a receiver must show
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// The database's LOG_ARCHIVE_FORMAT; files with other names are not offered
    #[arg(long, value_name = "FORMAT", value_parser = LogFormat::parse, default_values = USUAL_FORMATS)]
    archive_format: Vec<LogFormat>,
    /// How long a log must be unchanged to count as completely archived
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = |text: &str| Span::try_from(text.to_owned()))]
    settle: Span,
}

pub fn run(args: Args) -> Result<()> {
    let server = Server {
        dir: args.dir,
        formats: args.archive_format,
        settle: args.settle.0,
        token: read_token(&args.token_file)?,
        acceptor: tls::acceptor(&args.cert, &args.key)?,
    };
    let logs = server.find_logs().map_err(|error| Error::usage(format!("cannot offer the logs in --dir: {error}")))?;
    if logs.is_empty() {
        tracing::warn!("{} holds no archived log yet; if it does, set --archive-format", server.dir.display());
    }
    let cannot_listen = |error| Error::usage(format!("cannot listen on {}: {error}", args.listen));
    let listener = TcpListener::bind(args.listen).map_err(cannot_listen)?;
    tracing::info!("offering {} logs on {}", logs.len(), listener.local_addr().map_err(cannot_listen)?);
    server.listen(&listener)
}

pub struct Server {
    pub dir: PathBuf,
    pub formats: Vec<LogFormat>,
    pub settle: Duration,
    pub token: Secret,
    pub acceptor: SslAcceptor,
}

type Peer = Connection<SslStream<TcpStream>>;
type Logs = BTreeMap<String, (PathBuf, Log)>;

impl Server {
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
                            .converse(stream)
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

    fn converse(&self, stream: TcpStream) -> io::Result<()> {
        let mut peer = self.admit(stream)?;
        let mut logs = Logs::new();
        while let Some(request) = peer.receive()? {
            match request {
                Request::List => logs = self.list(&mut peer)?,
                Request::Fetch { name, offset } => match logs.get(&name) {
                    Some((path, log)) => send_log(&mut peer, path, log, offset)?,
                    None => peer.send(&Reply::Failed { reason: format!("{name} is not on offer") })?,
                },
                Request::Hello { .. } => return Err(unexpected_message()),
            }
        }
        Ok(())
    }

    fn admit(&self, stream: TcpStream) -> io::Result<Peer> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(GREETING_PATIENCE))?;
        stream.set_write_timeout(Some(RECEIVER_PATIENCE))?;
        let mut peer =
            Connection::new(self.acceptor.accept(stream).map_err(|error| io::Error::other(error.to_string()))?);
        let Some(Request::Hello { version, token }) = peer.receive()? else {
            return Err(unexpected_message());
        };
        // Digests have one length, so the comparison takes one time.
        let reason = if !openssl::memcmp::eq(&sha256(token.as_bytes()), &sha256(self.token.expose().as_bytes())) {
            "the token is wrong".to_owned()
        } else if version != VERSION {
            format!("the receiver speaks version {version} of the protocol, and the server {VERSION}")
        } else {
            peer.stream().get_ref().set_read_timeout(Some(RECEIVER_PATIENCE))?;
            peer.send(&Reply::Welcome { formats: self.formats.clone() })?;
            return Ok(peer);
        };
        peer.send(&Reply::Refused { reason: reason.clone() })?;
        Err(io::Error::other(reason))
    }

    fn list(&self, peer: &mut Peer) -> io::Result<Logs> {
        let mut logs = self.find_logs().or_else(|error| report(peer, error))?;
        // A time in the future says nothing about the archiver, and must not hold a log back for ever.
        let is_settled =
            |log: &Log| log.modified_at().elapsed().unwrap_or_else(|ahead| ahead.duration()) >= self.settle;
        logs.retain(|_, (_, log)| is_settled(log));
        logs.values().try_for_each(|(_, log)| peer.send(&Reply::Log(log.clone())))?;
        peer.send(&Reply::End)?;
        Ok(logs)
    }

    fn find_logs(&self) -> io::Result<Logs> {
        let mut logs = Logs::new();
        let mut folders = vec![self.dir.clone()];
        while let Some(folder) = folders.pop() {
            match self.read_folder(&folder, &mut folders, &mut logs) {
                // RMAN removes a day's folder with its last log, and `lost+found` is root's.
                Err(error)
                    if folder != self.dir
                        && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
                {
                    tracing::debug!("passing over {}: {error}", folder.display());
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
                let log = Log::of_file(&name, &metadata)?;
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
    peer.send(&Reply::Failed { reason: error.to_string() })?;
    Err(error)
}

fn send_log(peer: &mut Peer, path: &Path, log: &Log, offset: u64) -> io::Result<()> {
    let check_unchanged = |file: &File| match Log::of_file(&log.name, &file.metadata()?)? == *log {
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
        Err::<_, io::Error>(error) => return peer.send(&Reply::Failed { reason: format!("{}: {error}", log.name) }),
    };
    peer.send(&Reply::Log(log.clone()))?;
    copy_hashed(&mut file, peer.stream(), log.size.saturating_sub(offset), &mut checksum)?;
    match check_unchanged(&file) {
        Ok(()) => peer.send(&Reply::Checksum { sha256: checksum.finish() }),
        Err(error) => peer.send(&Reply::Failed { reason: error.to_string() }),
    }
}
