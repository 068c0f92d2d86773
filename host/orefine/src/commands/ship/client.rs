//! The receiver's end of a connection.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use openssl::ssl::{HandshakeError, SslConnector, SslStream};
use openssl::x509::X509VerifyResult;
use orefine_model::settings::Secret;
use orefine_model::{Error, Result};

use super::TRANSFER_FAILED;
use super::folder::{LogFolder, PartialLog};
use super::log_name::{LogFormat, identify};
use super::protocol::{Connection, Log, Reply, Request, VERSION, copy_hashed, unexpected_message};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// Before it resumes, the server reads what it sent earlier, which may be gigabytes.
const SERVER_PATIENCE: Duration = Duration::from_secs(300);

pub struct Source {
    pub host: String,
    pub port: u16,
    pub connector: SslConnector,
    pub token: Secret,
}

pub struct Client {
    connection: Connection<SslStream<TcpStream>>,
    pub formats: Vec<LogFormat>,
}

impl Source {
    pub fn connect(&self) -> Result<Client> {
        let stream =
            self.dial().map_err(|error| failed(format!("cannot reach {}:{}: {error}", self.host, self.port)))?;
        let stream = self.connector.connect(&self.host, stream).map_err(handshake_failed)?;
        let mut client = Client { connection: Connection::new(stream), formats: Vec::new() };
        client.send(&Request::Hello { version: VERSION, token: self.token.expose().to_owned() })?;
        let Reply::Welcome { formats } = client.reply()? else {
            return Err(broken(unexpected_message()));
        };
        client.connection.stream().get_ref().set_read_timeout(Some(SERVER_PATIENCE)).map_err(broken)?;
        Ok(Client { formats, ..client })
    }

    fn dial(&self) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in (self.host.as_str(), self.port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_PATIENCE));
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(CONNECT_PATIENCE))?;
        stream.set_write_timeout(Some(CONNECT_PATIENCE))?;
        Ok(stream)
    }
}

impl Client {
    /// The logs on offer, oldest first.
    pub fn list(&mut self) -> Result<Vec<Log>> {
        self.send(&Request::List)?;
        let mut logs = Vec::new();
        loop {
            match self.reply()? {
                // The name becomes a path here, so the server's word for it is not enough.
                Reply::Log(log) if identify(&self.formats, &log.name).is_some() => logs.push(log),
                Reply::End => break,
                _ => return Err(broken(unexpected_message())),
            }
        }
        logs.sort_by_cached_key(|log| (log.modified, identify(&self.formats, &log.name)));
        Ok(logs)
    }

    /// Returns how many bytes crossed the network.
    pub fn fetch(&mut self, log: &Log, folder: &LogFolder) -> Result<u64> {
        let PartialLog { mut file, size, mut checksum } = folder.resume(log)?;
        self.send(&Request::Fetch { name: log.name.clone(), offset: size })?;
        if !matches!(self.reply()?, Reply::Log(sent) if sent == *log) {
            return Err(broken(unexpected_message()));
        }
        copy_hashed(self.connection.incoming(), &mut file, log.size - size, &mut checksum).map_err(broken)?;
        let Reply::Checksum { sha256 } = self.reply()? else {
            return Err(broken(unexpected_message()));
        };
        if sha256 != checksum.finish() {
            file.discard()?;
            return Err(failed(format!("{} failed its checksum, so the copy was discarded", log.name)));
        }
        folder.publish(file, log)?;
        Ok(log.size - size)
    }

    fn send(&mut self, request: &Request) -> Result<()> {
        self.connection.send(request).map_err(broken)
    }

    fn reply(&mut self) -> Result<Reply> {
        match self.connection.receive().map_err(broken)? {
            None => Err(failed("the source host hung up".into())),
            Some(Reply::Failed { reason }) => Err(failed(format!("the source host reports: {reason}"))),
            Some(Reply::Refused { reason }) => Err(Error::usage(format!("the source host refuses: {reason}"))
                .with_remedy("give both hosts the same token file and the same release")),
            Some(reply) => Ok(reply),
        }
    }
}

fn handshake_failed(error: HandshakeError<TcpStream>) -> Error {
    match &error {
        HandshakeError::Failure(attempt) if attempt.ssl().verify_result() != X509VerifyResult::OK => {
            Error::usage(format!("the source host's certificate is not trusted: {}", attempt.ssl().verify_result()))
                .with_remedy("give --ca the certificate or its issuer, and --from a name that the certificate lists")
        }
        _ => failed(format!("TLS with the source host failed: {error}")),
    }
}

fn broken(error: io::Error) -> Error {
    Error::from_io(error, |error| failed(format!("the connection to the source host failed: {error}")))
}

fn failed(cause: String) -> Error {
    Error::new(TRANSFER_FAILED, cause).with_remedy("check that `orefine ship serve` runs there, and read its log")
}
