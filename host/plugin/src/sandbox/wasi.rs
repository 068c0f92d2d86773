//! WASI with nothing granted: clocks and randomness work, and what a guest prints goes to the log.

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{ResourceTable, WasiCtx, WasiCtxView, WasiView};

use super::InstanceState;
use super::log::GuestLogHandle;
use super::wit::system::Level;

const LONGEST_LINE: usize = 4096;
/// Each open stream or timer is host memory that `limits.memory` does not count.
const MOST_HANDLES: usize = 1024;

pub(super) struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
}

impl Wasi {
    pub fn new(voice: &GuestLogHandle) -> Self {
        let printer = |level| Printer { voice: voice.clone(), level, line: Vec::new() };
        let mut builder = WasiCtx::builder();
        builder.stdout(printer(Level::Info)).stderr(printer(Level::Warn)).max_random_size(1 << 20);
        builder.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mut table = ResourceTable::new();
        table.set_max_capacity(MOST_HANDLES);
        Self { context: builder.build(), table }
    }
}

impl WasiView for InstanceState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi.context, table: &mut self.wasi.table }
    }
}

#[derive(Clone)]
struct Printer {
    voice: GuestLogHandle,
    level: Level,
    line: Vec<u8>,
}

impl Printer {
    fn end_line(&mut self) {
        if !self.line.trim_ascii().is_empty() {
            self.voice.say(self.level, &String::from_utf8_lossy(&self.line));
        }
        self.line.clear();
    }
}

impl Drop for Printer {
    fn drop(&mut self) {
        self.end_line();
    }
}

impl IsTerminal for Printer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printer {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Printer {
    async fn ready(&mut self) {}
}

impl OutputStream for Printer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece.iter().take(LONGEST_LINE.saturating_sub(self.line.len())));
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(LONGEST_LINE)
    }
}
