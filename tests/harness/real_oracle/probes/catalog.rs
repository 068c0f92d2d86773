//! Probes of object ids, of the dictionary's views, and of queries on a table.

use anyhow::Result;
use jiff::civil::DateTime;
use oracle::sql_type::OracleType;

use super::lab::{Dictionary, Lab, code};
use super::rows::{PLAIN, first, insert, insert_large};
use super::{Finding, not_probed};

/// A column of `DBA_OBJECTS`, for the probe's table or its one partition.
fn listed<T: oracle::sql_type::FromSql>(lab: &Lab, column: &str, kind: &str) -> Result<T> {
    let (owner, name) = (&lab.site.owner, &lab.table_name);
    lab.site.local.one(&format!(
        "SELECT {column} FROM dba_objects WHERE owner = '{owner}' AND object_name = '{name}' AND object_type = '{kind}'"
    ))
}

pub(super) fn ddl_row_has_the_tables_id(lab: &mut Lab) -> Result<Finding> {
    let from = lab.site.current_scn()?;
    let table = lab.create_table(PLAIN)?;
    lab.table_name += "_RENAMED";
    lab.alter_table(&format!("ALTER TABLE {table} RENAME TO {}", lab.table_name))?;
    // Only the rows with the table's id come back.
    let rows = lab.mine(&(from..=lab.site.current_scn()?), Dictionary::OnlineCatalog)?;
    let has =
        |words: &str| rows.iter().any(|row| row.is(code::DDL) && row.text("SQL_REDO").to_uppercase().contains(words));
    Ok(match ["CREATE TABLE", "RENAME TO"].into_iter().find(|words| !has(words)) {
        Some(words) => Finding::Refuted(format!("no row of {words} had it")),
        None => Finding::Held,
    })
}

pub(super) fn creation_precedes_the_first_row(lab: &mut Lab) -> Result<Finding> {
    let table = lab.create_table(PLAIN)?;
    let rows = lab.mine(&lab.transact(&[&insert(&table, 1)])?, Dictionary::OnlineCatalog)?;
    let written: DateTime = first(&rows, code::INSERT)?.text("TIMESTAMP").parse()?;
    let late = listed::<String>(lab, "created", "TABLE")?.parse::<DateTime>()?.duration_since(written).as_secs();
    Ok(Finding::held_if(late <= 5, format!("it was {late} seconds later")))
}

pub(super) fn redefinition_swaps_ids(lab: &mut Lab) -> Result<Finding> {
    let (owner, name) = (&lab.site.owner, lab.table_name.clone());
    lab.create_table(PLAIN)?;
    lab.site.create_table(&format!("{name}_INTERIM"), PLAIN)?;
    let before: u64 = listed(lab, "object_id", "TABLE")?;
    let call =
        |step| lab.site.local.run(&format!("CALL DBMS_REDEFINITION.{step}('{owner}', '{name}', '{name}_INTERIM')"));
    let range = lab.during(|| call("START_REDEF_TABLE").and_then(|()| call("FINISH_REDEF_TABLE")))?;
    lab.mine(&range, Dictionary::OnlineCatalog)?;
    Ok(Finding::held_if(listed::<u64>(lab, "object_id", "TABLE")? != before, "the table kept its id"))
}

pub(super) fn exchange_changes_the_id(lab: &mut Lab) -> Result<Finding> {
    let columns = "(id NUMBER(9), note VARCHAR2(20))";
    let table = lab.create_table(&format!("{columns} PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (10))"))?;
    let other = lab.site.create_table(&format!("{}_OTHER", lab.table_name), columns)?;
    let before: u64 = listed(lab, "object_id", "TABLE PARTITION")?;
    let exchange = format!("ALTER TABLE {table} EXCHANGE PARTITION p0 WITH TABLE {other}");
    lab.mine(&lab.transact(&[&exchange, &insert(&table, 1)])?, Dictionary::OnlineCatalog)?;
    Ok(Finding::held_if(listed::<u64>(lab, "object_id", "TABLE PARTITION")? != before, "the partition kept its id"))
}

pub(super) fn seed_needs_container_data(lab: &mut Lab) -> Result<Finding> {
    let site = lab.site;
    if site.pdb.is_none() {
        return not_probed("it takes a CDB");
    }
    let set = |to| site.root.run(&format!("ALTER USER {} SET CONTAINER_DATA = {to} CONTAINER = CURRENT", site.miner));
    set("DEFAULT")?;
    let count = "SELECT COUNT(*) FROM v$containers WHERE name = 'PDB$SEED'";
    let seen = site.connect_as_miner(&site.address).and_then(|session| session.one::<u32>(count));
    set("ALL")?;
    Ok(Finding::held_if(seen? == 0, "it was listed"))
}

pub(super) fn row_scn_follows_lob_writes(lab: &mut Lab) -> Result<Finding> {
    let table = lab.create_table("(id NUMBER(9) PRIMARY KEY, note CLOB)")?;
    insert_large(lab, &table)?;
    let range = lab.transact(&[&format!(
        "DECLARE l CLOB; BEGIN SELECT note INTO l FROM {table} WHERE id BETWEEN 1 AND 1 FOR UPDATE; \
         DBMS_LOB.WRITEAPPEND(l, 1, 'y'); END;"
    )])?;
    let row_scn: u64 =
        lab.owner.one(&format!("SELECT ora_rowscn FROM \"{}\".\"{}\"", lab.site.owner, lab.table_name))?;
    let committed = first(&lab.mine(&range, Dictionary::OnlineCatalog)?, code::COMMIT)?.number("SCN");
    Ok(Finding::held_if(row_scn >= committed, format!("it was {row_scn}, and the COMMIT row's SCN {committed}")))
}

pub(super) fn char_bind_is_padded(lab: &mut Lab) -> Result<Finding> {
    let table = lab.create_table("(id NUMBER(9) PRIMARY KEY, note CHAR(8))")?;
    lab.transact(&[&insert(&table, 1)])?;
    let sql = format!("SELECT id FROM \"{}\".\"{}\" WHERE \"NOTE\" = :1", lab.site.owner, lab.table_name);
    let found: Vec<u32> = lab.owner.query(&sql, &[&(&"a", &OracleType::Char(1))])?;
    Ok(Finding::held_if(found == [1], "the row was not found"))
}

pub(super) fn policies_are_listed(lab: &mut Lab) -> Result<Finding> {
    lab.create_table(PLAIN)?;
    let (site, name) = (lab.site, &lab.table_name);
    let policy = format!("object_schema => '{}', object_name => '{name}', policy_name => 'P'", site.owner);
    site.local
        .run(&format!("BEGIN DBMS_REDACT.ADD_POLICY({policy}, column_name => 'NOTE', expression => '1=1'); END;"))?;
    site.local.run(&format!("BEGIN DBMS_RLS.ADD_POLICY({policy}, policy_function => 'NEVER_CALLED'); END;"))?;
    if let Some(pdb) = &site.pdb {
        lab.miner.run(&format!("ALTER SESSION SET CONTAINER = \"{pdb}\""))?;
    }
    for view in ["dba_policies", "redaction_policies", "redaction_columns"] {
        let sql =
            format!("SELECT COUNT(*) FROM {view} WHERE object_owner = '{}' AND object_name = '{name}'", site.owner);
        if lab.miner.one::<u32>(&sql)? == 0 {
            return Ok(Finding::Refuted(format!("{view} had no row")));
        }
    }
    Ok(Finding::Held)
}
