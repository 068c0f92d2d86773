//! Probes of what capture by trigger relies on. Each runs the SQL that `orefine check` prints.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::Finding;
use super::lab::Lab;
use super::rows::{PLAIN, insert, insert_large};
use crate::Workspace;
use crate::polling::printed_sql;
use crate::real_oracle::site::{Site, ora_code};

/// Oracle's manual says to wait this long before a flashback query on a new table.
const SETTLE: Duration = Duration::from_secs(15);
/// `LAST_DDL_TIME` counts whole seconds.
const TICK: Duration = Duration::from_millis(1100);
const DEFINITION_CHANGED: i32 = 1466;

/// The probe's table, with its log and its trigger. The names are quoted and have the owner.
struct Installed {
    workspace: Workspace,
    table: String,
    log: String,
    trigger: String,
}

fn install(lab: &mut Lab, definition: &str) -> Result<Installed> {
    lab.create_table(definition)?;
    let Site { address, miner, owner, password, pdb, client_dir, local, .. } = lab.site;
    let client_dir = client_dir.as_ref().map(|folder| format!("client_dir = {folder:?}")).unwrap_or_default();
    let (workspace, pdb) = (Workspace::new(), pdb.as_ref().map(|pdb| format!("{pdb}.")).unwrap_or_default());
    workspace.write(
        "orefine.toml",
        format!(
            "name = 'probe'\nsink.files.dir = 'out'\n[source]\ntables = ['{pdb}{owner}.{}']\n[source.oracle]\n\
             connect = {address:?}\nuser = {miner:?}\npassword = {password:?}\n{client_dir}\npoll.log = 'trigger'",
            lab.table_name
        ),
    );
    let check = workspace.run(&["check", "--json"]);
    let script = printed_sql(&check.stdout, "triggers");
    ensure!(!script.is_empty(), "`orefine check` printed no SQL:\n{}{}", check.stdout, check.stderr);
    for line in script.iter().filter(|line| *line != "/" && !line.starts_with("ALTER SESSION")) {
        local.run(if line.ends_with("END;") { line } else { line.trim_end_matches(';') })?;
    }
    let created = |kind: &str| script.iter().rev().find_map(|line| line.strip_prefix(kind)?.split(' ').next());
    let [log, trigger] = ["CREATE TABLE ", "CREATE TRIGGER "].map(|kind| created(kind).unwrap_or_default().to_owned());
    Ok(Installed { workspace, table: format!("\"{owner}\".\"{}\"", lab.table_name), log, trigger })
}

/// Tries once more if the tables may just have been too young.
fn once_settled(mut probe: impl FnMut(u32) -> Result<Finding>) -> Result<Finding> {
    match probe(1) {
        Ok(Finding::Refuted(_)) => {}
        Err(error) if ora_code(&error) == Some(DEFINITION_CHANGED) => {}
        outcome => return outcome,
    }
    std::thread::sleep(SETTLE);
    probe(2)
}

fn count_as_of(lab: &Lab, table: &str, scn: u64) -> Result<u32> {
    Ok(lab.owner.query(&format!("SELECT COUNT(*) FROM {table} AS OF SCN :1"), &[&scn])?.pop().unwrap_or(0))
}

/// A column of `DBA_OBJECTS` as text.
fn listed(lab: &Lab, column: &str, object: &str) -> Result<String> {
    let (owner, name) = (&lab.site.owner, object.rsplit('"').nth(1).unwrap_or_default());
    lab.site.local.one(&format!("SELECT {column} FROM dba_objects WHERE owner = '{owner}' AND object_name = '{name}'"))
}

/// Whether the statements change that column.
fn changes(lab: &Lab, column: &str, object: &str, statements: &[&str]) -> Result<bool> {
    let before = listed(lab, column, object)?;
    std::thread::sleep(TICK);
    lab.transact(statements)?;
    Ok(listed(lab, column, object)? != before)
}

pub(super) fn reads_back(lab: &mut Lab) -> Result<Finding> {
    let left = printed_sql(&install(lab, PLAIN)?.workspace.run(&["check", "--json"]).stdout, "triggers");
    Ok(Finding::held_if(left.is_empty(), format!("`orefine check` still asks for {}", left.join(" "))))
}

pub(super) fn entry_appears_at_its_commit(lab: &mut Lab) -> Result<Finding> {
    let Installed { table, log, .. } = install(lab, PLAIN)?;
    once_settled(|id| {
        lab.owner.run(&insert(&table, id))?;
        let range = lab.transact(&[])?;
        let sql = format!(
            "SELECT versions_startscn FROM {log} VERSIONS BETWEEN SCN :1 AND :2 \
             WHERE versions_operation = 'I' AND versions_startscn > :3"
        );
        let [scn] = lab.owner.query::<u64>(&sql, &[range.start(), range.end(), range.start()])?[..] else {
            return Ok(Finding::Refuted("the version query did not give one row".into()));
        };
        let counts =
            |of: &str| [*range.start(), scn - 1, scn].into_iter().map(|scn| count_as_of(lab, of, scn)).collect();
        let (entries, rows): (Result<Vec<_>>, Result<Vec<_>>) = (counts(&log), counts(&table));
        let (entries, rows, expected) = (entries?, rows?, [id - 1, id - 1, id]);
        Ok(Finding::held_if(
            entries == expected && rows == expected,
            format!("the counts were {entries:?} and {rows:?}"),
        ))
    })
}

pub(super) fn purge_goes_by_an_scn(lab: &mut Lab) -> Result<Finding> {
    let Installed { table, log, .. } = install(lab, PLAIN)?;
    if let Some(pdb) = &lab.site.pdb {
        lab.miner.run(&format!("ALTER SESSION SET CONTAINER = \"{pdb}\""))?;
    }
    once_settled(|attempt| {
        let sent = *lab.transact(&[&insert(&table, 2 * attempt)])?.end();
        lab.transact(&[&insert(&table, 2 * attempt + 1)])?;
        lab.miner
            .run_with(&format!("DELETE FROM {log} WHERE \"N\" IN (SELECT \"N\" FROM {log} AS OF SCN :1)"), &[&sent])?;
        lab.miner.run("COMMIT WRITE IMMEDIATE WAIT")?;
        let left = count_as_of(lab, &log, lab.site.current_scn()?)?;
        Ok(Finding::held_if(left == 1, format!("{left} entries were left")))
    })
}

pub(super) fn truncate_changes_the_data_object(lab: &mut Lab) -> Result<Finding> {
    let table = install(lab, PLAIN)?.table;
    lab.transact(&[&insert(&table, 1)])?;
    let has_changed = changes(lab, "data_object_id", &table, &[&format!("TRUNCATE TABLE {table} REUSE STORAGE")])?;
    Ok(Finding::held_if(has_changed, "the table kept it"))
}

pub(super) fn disabling_changes_the_ddl_time(lab: &mut Lab) -> Result<Finding> {
    let trigger = install(lab, PLAIN)?.trigger;
    let [disable, enable] = ["DISABLE", "ENABLE"].map(|state| format!("ALTER TRIGGER {trigger} {state}"));
    Ok(Finding::held_if(changes(lab, "last_ddl_time", &trigger, &[&disable, &enable])?, "the trigger kept it"))
}

pub(super) fn new_column_leaves_it_alone(lab: &mut Lab) -> Result<Finding> {
    let Installed { table, trigger, .. } = install(lab, PLAIN)?;
    let statements: [&str; 2] = [&format!("ALTER TABLE {table} ADD (more NUMBER)"), &insert(&table, 1)];
    Ok(Finding::held_if(!changes(lab, "last_ddl_time", &trigger, &statements)?, "the trigger got a new time"))
}

pub(super) fn lob_write_fires_none(lab: &mut Lab) -> Result<Finding> {
    let Installed { table, log, .. } = install(lab, "(id NUMBER(9) PRIMARY KEY, note CLOB)")?;
    insert_large(lab, &table)?;
    let count = format!("SELECT COUNT(*) FROM {log}");
    let before: u32 = lab.owner.one(&count)?;
    lab.transact(&[&format!(
        "DECLARE l CLOB; BEGIN SELECT note INTO l FROM {table} WHERE id BETWEEN 1 AND 1 FOR UPDATE; \
         DBMS_LOB.WRITEAPPEND(l, 1, 'y'); END;"
    )])?;
    Ok(Finding::held_if(lab.owner.one::<u32>(&count)? == before, "it left an entry"))
}
