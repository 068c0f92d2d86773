//! A transaction and a LOB that are far larger than the memory budget.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use orefine_model::operation::{INSERT, LOB_WRITE};
use orefine_tests::{Workspace, files_under};
use ring::digest;

use crate::measure::{Cost, run_to_files};
use crate::report::{at_least, at_most, figure, heading};
use crate::workload::{Capture, NO_ROW_ID};

const OFFLOAD: &str =
    "use = 'lob-offload'\ntables = ['SHOP.*']\nconfig = { columns = ['SCAN'] }\ngrants = { store = 'lobs' }
limits = { time = '10m' }";
/// What fits one 4,000-byte row of LogMiner's, with the PL/SQL around it.
const PIECE: usize = 1800;

pub fn transaction(workspace: &Workspace) -> Result<()> {
    heading("one transaction of ten million rows");
    let cost = |rows: usize| {
        let mut capture =
            Capture::create(workspace, "rows", "CREATE TABLE SHOP.T (ID NUMBER(9) PRIMARY KEY, NOTE VARCHAR2(60));")?;
        for row in 0..rows {
            let sql = format!(
                "insert into \"SHOP\".\"T\"(\"ID\",\"NOTE\") values ('{row}','one of the many rows of a bulk load')"
            );
            capture.row(0, INSERT, "T", row, &sql)?;
        }
        capture.commit(0)?;
        run_to_files(workspace, &capture.finish()?, None, rows)
    };
    report(cost(5_000_000)?, cost(10_000_000)?);
    Ok(())
}

pub fn lob(workspace: &Workspace) -> Result<()> {
    heading("a BLOB of 2 GiB through lob-offload to a folder");
    let cost = |size| run_to_files(workspace, &blob(workspace, size)?, Some(OFFLOAD), 1);
    let half = cost(1 << 30)?;
    fs::remove_dir_all(workspace.path("lobs"))?;
    let whole = cost(2 << 30)?;
    report(half, whole);

    let started = Instant::now();
    let hash = store_natively(workspace)?;
    let native_seconds = started.elapsed().as_secs_f64();
    let stored = files_under(&workspace.path("lobs"));
    ensure!(stored.iter().any(|path| path.to_string_lossy().contains(&hash)), "no object is named for the content");
    figure("natively reading, decoding, hashing and writing", 2048.0 / native_seconds, "MiB/s");
    at_least("lob-offload, against that", native_seconds / whole.wall_seconds, "x", 0.5);
    Ok(())
}

fn report(half: Cost, whole: Cost) {
    figure("time", whole.wall_seconds, "s");
    at_most("peak memory", whole.peak_mib, "MiB", 400.0);
    figure("CPU time against half the size, where 2 is linear", whole.cpu_seconds / half.cpu_seconds, "x");
}

fn blob(workspace: &Workspace, size: usize) -> Result<String> {
    let mut capture = Capture::create(workspace, "blob", "CREATE TABLE SHOP.T (ID NUMBER(9) PRIMARY KEY, SCAN BLOB);")?;
    capture.row(0, INSERT, "T", NO_ROW_ID, "insert into \"SHOP\".\"T\"(\"ID\",\"SCAN\") values ('1',EMPTY_BLOB())")?;
    let (mut random, mut piece) = (fastrand::Rng::with_seed(1), [0; PIECE]);
    for offset in (0..size).step_by(PIECE) {
        let piece = &mut piece[..PIECE.min(size - offset)];
        random.fill(piece);
        let block = format!(
            "DECLARE \n loc_b BLOB; \n buf_b RAW(6000); \nBEGIN\n select \"SCAN\" into loc_b from \"SHOP\".\"T\" where \"ID\" = '1' \
             for update;\n buf_b := HEXTORAW('{}'); \n dbms_lob.write(loc_b, {}, {}, buf_b);\nEND;",
            const_hex::encode(&piece),
            piece.len(),
            offset + 1,
        );
        capture.row(0, LOB_WRITE, "T", NO_ROW_ID, &block)?;
    }
    capture.commit(0)?;
    capture.finish()
}

/// The least that any program must do with that capture. Returns the content's hash.
fn store_natively(workspace: &Workspace) -> Result<String> {
    let mut redo = BufReader::with_capacity(1 << 20, File::open(workspace.path("blob/redo.jsonl"))?);
    let mut object = BufWriter::with_capacity(1 << 20, File::create(workspace.path("native"))?);
    let (mut hash, mut line, mut piece) = (digest::Context::new(&digest::SHA256), String::new(), [0; PIECE]);
    while redo.read_line(&mut line)? > 0 {
        if let Some((_, rest)) = line.split_once("HEXTORAW('") {
            let hex = &rest[..rest.rfind("');").context("the literal has no end")?];
            let piece = &mut piece[..hex.len() / 2];
            const_hex::decode_to_slice(hex, piece)?;
            hash.update(piece);
            object.write_all(piece)?;
        }
        line.clear();
    }
    object.into_inner()?.sync_all()?;
    Ok(const_hex::encode(hash.finish()))
}
