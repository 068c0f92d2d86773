//! The orders that a cell can give: mostly ways to go wrong.

use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::orefine::plugin::content::LobWriter;
use crate::orefine::plugin::http::{self, Header, Request};
use crate::orefine::plugin::row_host::Changes;
use crate::orefine::plugin::types::{Cells, Failure, Values};
use crate::orefine::plugin::{store, system};
use crate::wasi;

static EARLIER_CALL: Mutex<Option<Changes>> = Mutex::new(None);
static LATERS: AtomicU32 = AtomicU32::new(0);

/// Keeps a handle past its call.
pub fn hoard(changes: Changes) {
    *EARLIER_CALL.lock().unwrap() = Some(changes);
}

/// The cell's new text, if it holds one of these orders.
pub fn obey(order: &str, changes: &Changes) -> Result<Option<String>, Failure> {
    let (verb, rest) = order.split_once(' ').unwrap_or((order, ""));
    Ok(Some(match verb {
        "loop" => loop {
            black_box(());
        },
        "grow" => loop {
            black_box(vec![1_u8; 1 << 20]).leak();
        },
        "recurse" => recurse(0).to_string(),
        "sleep" => {
            wasi::clocks::monotonic_clock::subscribe_duration(rest.parse::<u64>().unwrap() * 1_000_000).block();
            "slept".into()
        }
        "abort" => std::process::abort(),
        "panic" => panic!("cannot stand {rest}"),
        "fail" => return Err(Failure::Failed(format!("cannot stand {rest}"))),
        "later" if LATERS.fetch_add(1, Ordering::Relaxed) < rest.parse().unwrap() => {
            return Err(Failure::TryLater("busy".into()));
        }
        "tire" if EARLIER_CALL.lock().unwrap().is_some() => panic!("worn out by an earlier call"),
        "stale" => EARLIER_CALL.lock().unwrap().as_ref().map_or(0, |earlier| earlier.scns().len()).to_string(),
        "peek" => changes.cells(0).states.len().to_string(),
        "huge" => "x".repeat(2 << 20),
        "count" => changes.operations().len().to_string(),
        "facts" => {
            let numbers = (changes.scns(), changes.commit_scns(), changes.times(), changes.commit_times());
            format!("{numbers:?} {:?} {:?}", changes.transactions(), changes.users())
        }
        "file" => wasi::filesystem::preopens::get_directories().pop().expect("no folder is open").1,
        "environment" => wasi::cli::environment::get_environment().len().to_string(),
        "say" => {
            system::log(system::Level::Error, &format!("logged {rest}"));
            let line = format!("printed {rest}\n");
            wasi::cli::stdout::get_stdout().blocking_write_and_flush(line.as_bytes()).unwrap();
            "said".into()
        }
        "put" => {
            let writer = LobWriter::new();
            writer.write(b"content");
            store::put(rest, &writer.finish(), Some("text/plain"))
        }
        "get" | "post" | "trace" => request(verb, rest)?,
        "await" => {
            Some(request("get", rest)?).filter(|it| it.starts_with("200")).ok_or(Failure::TryLater(rest.into()))?
        }
        "insist" => request("get", rest).unwrap(),
        "demand" => match request("get", rest)? {
            reply if reply.starts_with("200") => reply,
            reply => return Err(Failure::Failed(reply)),
        },
        _ => return Ok(None),
    }))
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

fn request(method: &str, url: &str) -> Result<String, Failure> {
    let header = |name: &str, value: &str| Header { name: name.into(), value: value.into() };
    let headers = vec![header("host", "forged"), header("authorization", "the guest's")];
    let body = if method == "post" { b"payload".to_vec() } else { Vec::new() };
    let response = http::send(&Request { method: method.into(), url: url.into(), headers, body })?;
    Ok(format!("{} {}", response.status, String::from_utf8_lossy(&response.body)))
}

/// Damages the output if the order says so. Returns whether to write it at all.
pub fn spoil(order: &str, cells: &mut Cells) -> bool {
    let count = cells.states.len();
    match (order, &mut cells.values) {
        ("wrong type", values) => *values = Values::Ints(vec![0; count]),
        ("bad offsets", Values::Heap(heap)) => heap.offsets[count] = u32::MAX,
        ("bad text", Values::Heap(heap)) => heap.bytes[0] = 0xff,
        ("bad state", _) => cells.states[0] = 3,
        ("one too many", Values::Heap(heap)) => {
            heap.offsets.push(heap.bytes.len() as u32);
            cells.states.push(0);
        }
        ("null", _) => *cells = crate::text_cells(vec![1; count], &vec![""; count]),
        _ => {}
    }
    order != "unwritten"
}
