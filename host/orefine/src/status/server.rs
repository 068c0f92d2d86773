//! `/metrics`, `/healthz` and `/readyz`.
//!
//! Anyone who can reach the port may ask, so no client may cost the pipeline more than a little memory for a short time.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use orefine_model::{Error, Result};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::exposition;
use crate::codes;
use crate::pipeline::Controls;

const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_HEAD_BYTES: usize = 16 << 10;
/// A connection carries one request, and has this long to send it and take the answer.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Serves until the process ends.
pub fn serve(address: SocketAddr, pipeline: String, controls: Controls) -> Result<()> {
    let listen = || -> std::io::Result<_> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(address))?;
        Ok((runtime, listener.local_addr()?, listener))
    };
    let (runtime, address, listener) = listen().map_err(|error| {
        Error::new(codes::ENVIRONMENT, format!("cannot listen on the status address {address}: {error}"))
            .with_remedy("choose another with `listen` in [status]")
    })?;
    tracing::info!(%address, "serving /metrics, /healthz and /readyz");
    std::thread::spawn(move || runtime.block_on(accept_all(listener, pipeline, controls)));
    Ok(())
}

async fn accept_all(listener: TcpListener, pipeline: String, controls: Controls) {
    let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let accepted = listener.accept().await;
        connections.retain(|connection| !connection.is_finished());
        // The oldest connection makes room for the newest, so that idle clients cannot lock a health check out.
        let needs_room = accepted.is_err() || connections.len() == MAX_CONNECTIONS;
        if needs_room && let Some(oldest) = connections.pop_front() {
            oldest.abort();
            let _cancelled = oldest.await;
        }
        match accepted {
            Ok((stream, _)) => connections.push_back(tokio::spawn(respond(stream, pipeline.clone(), controls.clone()))),
            // The usual cause is that the process has no file descriptor left, which passes.
            Err(error) => {
                tracing::debug!("the status server cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

/// A request's body is never read.
async fn respond(stream: TcpStream, pipeline: String, controls: Controls) {
    let service = service_fn(|request| {
        let (status, body) = answer(request.uri().path(), &pipeline, &controls);
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let plain_text = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, plain_text);
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    // A client that is slow, rude or gone is no fault of the pipeline.
    let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
}

fn answer(path: &str, pipeline: &str, controls: &Controls) -> (StatusCode, String) {
    match path {
        "/metrics" => (StatusCode::OK, exposition::render(pipeline, controls)),
        // A pipeline that cannot go on exits, and one that waits out a fault must not be restarted.
        "/healthz" => (StatusCode::OK, "alive\n".into()),
        "/readyz" if controls.drain.is_requested() => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n".into()),
        "/readyz" if controls.delivery.commits.get() == 0 && controls.metrics.worker.is_ready.get() == 0 => {
            (StatusCode::SERVICE_UNAVAILABLE, "starting\n".into())
        }
        "/readyz" => (StatusCode::OK, "ready\n".into()),
        _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n".into()),
    }
}
