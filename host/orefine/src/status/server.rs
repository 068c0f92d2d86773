//! `/metrics`, `/healthz` and `/readyz`.

use std::net::SocketAddr;

use orefine_model::{Error, Result};
use tiny_http::{Header, Response, Server};

use super::exposition;
use crate::codes;
use crate::pipeline::Controls;

/// Serves until the process ends.
pub fn serve(address: SocketAddr, pipeline: String, controls: Controls) -> Result<()> {
    let server = Server::http(address).map_err(|error| {
        Error::new(codes::ENVIRONMENT, format!("cannot listen on the status address {address}: {error}"))
            .with_remedy("choose another with `listen` in [status]")
    })?;
    tracing::info!(address = %server.server_addr(), "serving /metrics, /healthz and /readyz");
    let plain_text =
        Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8").expect("it is ASCII");
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let (status, body) = answer(request.url(), &pipeline, &controls);
            // A client that has gone is no fault of the pipeline.
            let _ =
                request.respond(Response::from_string(body).with_status_code(status).with_header(plain_text.clone()));
        }
    });
    Ok(())
}

fn answer(url: &str, pipeline: &str, controls: &Controls) -> (u16, String) {
    match url.split('?').next().unwrap_or_default() {
        "/metrics" => (200, exposition::render(pipeline, controls)),
        // A pipeline that cannot go on exits, and one that waits out a fault must not be restarted.
        "/healthz" => (200, "alive\n".into()),
        "/readyz" if controls.drain.is_requested() => (503, "stopping\n".into()),
        "/readyz" if controls.delivery.commits.get() == 0 => (503, "starting\n".into()),
        "/readyz" => (200, "ready\n".into()),
        _ => (404, "try /metrics, /healthz or /readyz\n".into()),
    }
}
