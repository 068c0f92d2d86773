//! `orefine ship serve`, which runs on the source host.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use orefine_model::settings::Span;
use orefine_model::{Error, Result};
use orefine_ship::{LogFormat, Server, USUAL_FORMATS, read_token, tls};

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
    let logs = server.count_logs().map_err(|error| Error::usage(format!("cannot offer the logs in --dir: {error}")))?;
    if logs == 0 {
        tracing::warn!("{} holds no archived log yet; if it does, set --archive-format", server.dir.display());
    }
    let cannot_listen = |error| Error::usage(format!("cannot listen on {}: {error}", args.listen));
    let listener = TcpListener::bind(args.listen).map_err(cannot_listen)?;
    tracing::info!("offering {logs} logs on {}", listener.local_addr().map_err(cannot_listen)?);
    server.listen(&listener)
}
