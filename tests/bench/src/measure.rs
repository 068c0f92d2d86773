//! CPU time, wall time and peak memory, as the kernel counts them.

use std::fs::{self, File};
use std::time::Instant;

use anyhow::{Result, ensure};
use orefine_tests::{Workspace, unique_name};

pub const ROUNDS: usize = 3;

pub const MASK: &str = r#"
use = "mask"
tables = ["SHOP.*"]
config = { columns = ["EMAIL", "SHIP_NAME"], method = "redact" }
"#;

#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_mib: f64,
}

/// The round in the middle, by `key`.
pub fn median<T>(key: impl Fn(&T) -> f64, mut round: impl FnMut() -> Result<T>) -> Result<T> {
    let mut rounds = (0..ROUNDS).map(|_| round()).collect::<Result<Vec<_>>>()?;
    rounds.sort_by(|left, right| key(left).total_cmp(&key(right)));
    Ok(rounds.swap_remove(ROUNDS / 2))
}

/// The CPU time of all this process's threads so far.
pub fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Runs the binary on `capture`, through `plugin` if there is one, into a files sink that starts empty.
pub fn run_to_files(workspace: &Workspace, capture: &str, plugin: Option<&str>, changes: usize) -> Result<Cost> {
    let cost = run(workspace, capture, plugin, "files = { dir = 'out' }", changes)?;
    fs::remove_dir_all(workspace.path("out"))?;
    Ok(cost)
}

pub fn run(workspace: &Workspace, capture: &str, plugin: Option<&str>, sink: &str, changes: usize) -> Result<Cost> {
    let plugin = plugin.map_or(String::new(), |plugin| format!("[[plugin]]\n{plugin}"));
    let name = unique_name("bench");
    workspace
        .write("orefine.toml", format!("name = '{name}'\nsource.capture = '{capture}'\n{plugin}\n[sink]\n{sink}\n"));
    run_configured(workspace, changes)
}

/// Runs the binary to its end, and checks that it delivered `changes`.
pub fn run_configured(workspace: &Workspace, changes: usize) -> Result<Cost> {
    let started = Instant::now();
    let mut child = workspace.command(&["run"]).stderr(File::create(workspace.path("log"))?).spawn()?;
    // `ru_maxrss` would start from this process's own size, so the peak is read from /proc instead.
    let (mut peak_mib, before) = (0.0, children_cpu_seconds());
    let status = loop {
        peak_mib = peak_mib_of(child.id()).unwrap_or(peak_mib);
        match child.try_wait()? {
            Some(status) => break status,
            None => std::thread::sleep(std::time::Duration::from_millis(2)),
        }
    };
    let wall_seconds = started.elapsed().as_secs_f64();
    let log = fs::read_to_string(workspace.path("log"))?;
    ensure!(
        status.success() && log.contains(&format!("finished changes={changes} ")),
        "expected {changes} changes:\n{log}"
    );
    Ok(Cost { cpu_seconds: children_cpu_seconds() - before, wall_seconds, peak_mib })
}

pub fn peak_mib_of(process: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib: f64 =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024.0)
}

/// The CPU time so far of a process that still runs.
pub fn cpu_seconds_of(process: u32) -> Result<f64> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the pointers are to a live clock id and a live `timespec`.
    let is_read = unsafe {
        libc::clock_getcpuclockid(process as libc::pid_t, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    ensure!(is_read, "process {process} has ended");
    Ok(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

fn children_cpu_seconds() -> f64 {
    // SAFETY: `rusage` is plain integers, and the pointer is to a live one.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}
