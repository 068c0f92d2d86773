//! A transaction that is far larger than the memory budget.

use anyhow::Result;
use orefine_model::operation::INSERT;
use orefine_tests::Workspace;

use crate::measure::{Cost, run_to_files};
use crate::report::{at_most, figure, heading};
use crate::workload::Capture;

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

pub fn report(half: Cost, whole: Cost) {
    figure("time", whole.wall_seconds, "s");
    at_most("peak memory", whole.peak_mib, "MiB", 400.0);
    figure("CPU time against half the size, where 2 is linear", whole.cpu_seconds / half.cpu_seconds, "x");
}
