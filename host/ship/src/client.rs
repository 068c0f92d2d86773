//! The receiver's end of a connection.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use openssl::ssl::{HandshakeError, SslConnector, SslStream};
use openssl::x509::X509VerifyResult;
use orefine_model::settings::Secret;
use orefine_model::{Error, Result};

use crate::TRANSFER_FAILED;
use crate::folder::{LogFolder, PartialLog};
use crate::log_name::{LogFormat, identify};
use crate::protocol::{Connection, OfferedLog, ShipReply, ShipRequest, VERSION, copy_hashed, unexpected_message};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// This is long because, to resume a transfer, the server first computes the checksum of the gigabytes already sent.
const SERVER_TIMEOUT: Duration = Duration::from_secs(300);

/// Where a [`Server`](crate::Server) listens, and what it takes to connect to it.
pub struct SourceHost {
    pub host: String,
    pub port: u16,
    pub connector: SslConnector,
    pub token: Secret,
}

pub struct Client {
    connection: Connection<SslStream<TcpStream>>,
    pub formats: Vec<LogFormat>,
}

impl SourceHost {
    pub(crate) fn connect(&self) -> Result<Client> {
        let stream =
            self.dial().map_err(|error| failed(format!("cannot reach {}:{}: {error}", self.host, self.port)))?;
        let stream = self.connector.connect(&self.host, stream).map_err(handshake_failed)?;
        let mut client = Client { connection: Connection::new(stream), formats: Vec::new() };
        client.send(&ShipRequest::Hello { version: VERSION, token: self.token.expose().to_owned() })?;
        let ShipReply::Welcome { formats } = client.reply()? else {
            return Err(connection_failed(unexpected_message()));
        };
        client.connection.stream().get_ref().set_read_timeout(Some(SERVER_TIMEOUT)).map_err(connection_failed)?;
        Ok(Client { formats, ..client })
    }

    fn dial(&self) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in (self.host.as_str(), self.port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        stream.set_write_timeout(Some(CONNECT_TIMEOUT))?;
        Ok(stream)
    }
}

impl Client {
    /// The logs on offer, oldest first.
    pub fn list(&mut self) -> Result<Vec<OfferedLog>> {
        self.send(&ShipRequest::List)?;
        let mut logs = Vec::new();
        loop {
            match self.reply()? {
                // The name becomes a local path, so it is checked here too: `../x` must not leave the folder.
                ShipReply::Log(log) if identify(&self.formats, &log.name).is_some() => logs.push(log),
                ShipReply::End => break,
                _ => return Err(connection_failed(unexpected_message())),
            }
        }
        logs.sort_by_cached_key(|log| (log.modified, identify(&self.formats, &log.name)));
        Ok(logs)
    }

    /// Returns how many bytes crossed the network.
    pub fn fetch(&mut self, log: &OfferedLog, folder: &LogFolder) -> Result<u64> {
        let PartialLog { mut file, size, mut checksum } = folder.resume(log)?;
        self.send(&ShipRequest::Fetch { name: log.name.clone(), offset: size })?;
        if !matches!(self.reply()?, ShipReply::Log(sent) if sent == *log) {
            return Err(connection_failed(unexpected_message()));
        }
        copy_hashed(self.connection.incoming(), &mut file, log.size - size, &mut checksum)
            .map_err(connection_failed)?;
        let ShipReply::Checksum { sha256 } = self.reply()? else {
            return Err(connection_failed(unexpected_message()));
        };
        if sha256 != checksum.finish() {
            file.discard()?;
            return Err(failed(format!("{} failed its checksum, so the copy was discarded", log.name)));
        }
        folder.publish(file, log)?;
        Ok(log.size - size)
    }

    fn send(&mut self, request: &ShipRequest) -> Result<()> {
        self.connection.send(request).map_err(connection_failed)
    }

    fn reply(&mut self) -> Result<ShipReply> {
        match self.connection.receive().map_err(connection_failed)? {
            None => Err(failed("the source host hung up".into())),
            Some(ShipReply::Failed { reason }) => Err(failed(format!("the source host reports: {reason}"))),
            Some(ShipReply::Refused { reason }) => Err(Error::usage(format!("the source host refuses: {reason}"))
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

fn connection_failed(error: io::Error) -> Error {
    Error::from_io(error, |error| failed(format!("the connection to the source host failed: {error}")))
}

fn failed(cause: String) -> Error {
    Error::new(TRANSFER_FAILED, cause).with_remedy("check that `orefine ship serve` runs there, and read its log")
}
