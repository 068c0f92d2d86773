//! An experiment for each reading that docs/oracle.md and docs/triggers.md list as unconfirmed.

mod catalog;
mod cuts;
mod lab;
mod logs;
mod pieces;
mod rows;
mod triggers;

use std::fmt;
use std::path::Path;

use anyhow::{Result, ensure};

use super::manual;
use super::site::{Site, ora_code};
use lab::Lab;

/// The database is without a feature that the probe needs.
const NO_SUCH_FEATURE: [i32; 2] = [439, 3001];

enum Finding {
    Held,
    /// With what was seen instead.
    Refuted(String),
    /// With what it would take.
    NotProbed(String),
}

impl Finding {
    fn held_if(holds: bool, otherwise: impl Into<String>) -> Self {
        if holds { Self::Held } else { Self::Refuted(otherwise.into()) }
    }
}

fn not_probed(reason: &str) -> Result<Finding> {
    Ok(Finding::NotProbed(reason.into()))
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held => f.write_str("held"),
            Self::Refuted(seen) => write!(f, "did not hold: {seen}"),
            Self::NotProbed(reason) => write!(f, "not probed: {reason}"),
        }
    }
}

type Probe = fn(&mut Lab) -> Result<Finding>;

/// By the name that the manual gives each reading.
const PROBES: &[(&str, Probe)] = &[
    ("rows-in-address-order", rows::come_in_address_order),
    ("rows-share-an-address", rows::share_an_address),
    ("cut-row-is-held-back", cuts::row_is_held_back),
    ("held-back-row-keeps-address", cuts::held_back_row_keeps_its_address),
    ("cut-statement-leaves-no-row", cuts::statement_leaves_no_other_row),
    ("open-transaction-shows-its-rows", cuts::open_transaction_shows_its_rows),
    ("rows-after-a-cut-survive", cuts::ordinary_rows_survive),
    ("idle-session-is-a-safe-start", cuts::idle_session_is_a_safe_start),
    ("end-beyond-the-logs-is-silent", logs::end_beyond_them_is_silent),
    ("reused-log-is-reported", logs::reuse_is_reported),
    ("commit-is-on-disk", logs::commit_is_on_disk),
    ("corruption-error-is-transient", |_| not_probed("it takes a damaged log")),
    ("standby-refuses-its-catalog", logs::standby_refuses_its_catalog),
    ("threads-need-not-reach-back", logs::threads_need_not_reach_back),
    ("transaction-spans-threads", |_| not_probed("it takes an XA transaction over two instances of a cluster")),
    ("interval-partition-has-no-ddl", rows::interval_partition_has_no_ddl),
    ("container-id-needs-a-dictionary", rows::container_id_needs_a_dictionary),
    ("col-n-is-segment-column-id", rows::col_n_is_segment_column_id),
    ("signed-years-keep-bc", rows::signed_years_keep_bc),
    ("identity-columns-are-mined", rows::identity_columns_are_mined),
    ("parallel-children-commit-alone", rows::parallel_children_commit_alone),
    ("key-update-keeps-the-rowid", rows::key_update_keeps_the_rowid),
    ("unsupported-undo-has-the-rowid", rows::unsupported_undo_has_the_rowid),
    ("long-has-a-stand-in", rows::long_has_a_stand_in),
    ("extended-string-has-a-stand-in", rows::extended_string_has_a_stand_in),
    ("pieces-can-split-a-character", pieces::can_split_a_character),
    ("emoji-counts-once", pieces::emoji_counts_once),
    ("large-update-ends-with-a-trim", pieces::large_update_ends_with_a_trim),
    ("locator-shows-the-new-row", pieces::locator_shows_the_new_row),
    ("ddl-row-has-the-tables-id", catalog::ddl_row_has_the_tables_id),
    ("creation-precedes-the-first-row", catalog::creation_precedes_the_first_row),
    ("redefinition-swaps-ids", catalog::redefinition_swaps_ids),
    ("exchange-changes-the-id", catalog::exchange_changes_the_id),
    ("seed-needs-container-data", catalog::seed_needs_container_data),
    ("row-scn-follows-lob-writes", catalog::row_scn_follows_lob_writes),
    ("char-bind-is-padded", catalog::char_bind_is_padded),
    ("policies-are-listed", catalog::policies_are_listed),
    ("trigger-reads-back", triggers::reads_back),
    ("entry-appears-at-its-commit", triggers::entry_appears_at_its_commit),
    ("purge-goes-by-an-scn", triggers::purge_goes_by_an_scn),
    ("own-commit-flushes-others", |_| not_probed("it takes a crash of the instance")),
    ("truncate-changes-the-data-object", triggers::truncate_changes_the_data_object),
    ("disabling-changes-the-ddl-time", triggers::disabling_changes_the_ddl_time),
    ("new-column-leaves-the-trigger", triggers::new_column_leaves_it_alone),
    ("lob-write-fires-no-trigger", triggers::lob_write_fires_none),
];

/// Prints each finding, and saves them all. A reading that did not hold is no failure, but a probe that broke is.
pub(super) fn run(site: &Site, standby: Option<&str>, out: &Path) -> Result<()> {
    let (version, charset): (String, String) = site.root.one(
        "SELECT i.version_full, p.value FROM v$instance i, nls_database_parameters p \
         WHERE p.parameter = 'NLS_CHARACTERSET'",
    )?;
    let mut report = format!("Readings, on Oracle {version} in {charset}\n");
    print!("\n{report}");
    let mut broken = vec![];
    for (index, reading) in manual::readings().into_iter().enumerate() {
        let (_, probe) = PROBES.iter().find(|(name, _)| *name == reading).expect("every reading has a probe");
        let lab = Lab::new(site, standby, format!("PROBE_{index}"), out.join("probes").join(reading));
        let finding = match lab.and_then(|mut lab| probe(&mut lab)) {
            Ok(finding) => finding,
            Err(error) => {
                if !ora_code(&error).is_some_and(|code| NO_SUCH_FEATURE.contains(&code)) {
                    broken.push(reading);
                }
                Finding::NotProbed(format!("{error:#}"))
            }
        };
        let line = format!("  {reading:34} {finding}\n");
        print!("{line}");
        report += &line;
    }
    std::fs::write(out.join("readings.txt"), report)?;
    ensure!(broken.is_empty(), "these probes ended in an error: {}", broken.join(", "));
    Ok(())
}

#[test]
fn every_reading_in_the_manual_has_a_probe_and_every_probe_a_reading() {
    assert_eq!(manual::readings(), PROBES.iter().map(|(name, _)| *name).collect::<Vec<_>>());
}
