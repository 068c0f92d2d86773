//! Tests a database's set-up, and says what a DBA must run to fix it. It changes nothing.

mod database;
mod table;

use std::sync::Arc;

use orefine_model::Error;
use orefine_model::settings::TableFilter;
use serde::Serialize;

use super::config::OracleConfig;
use super::fault::{Attempt, Class};
use super::site::{ContainerScope, Site};
use super::sql::{self, advice::Advice};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    /// The pipeline runs, with a limit that its users should know of.
    Warn,
    Fail,
}

/// The outcome of one test.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub name: String,
    pub verdict: Verdict,
    pub detail: String,
    pub remedy: Option<String>,
    /// For a DBA to run.
    pub sql: Vec<String>,
}

impl Finding {
    pub fn new(name: &str, verdict: Verdict, detail: impl Into<String>) -> Self {
        Self { name: name.to_owned(), verdict, detail: detail.into(), remedy: None, sql: Vec::new() }
    }

    pub fn of_error(name: &str, error: &Error) -> Self {
        let code = error.code().map(|code| format!("{code}: ")).unwrap_or_default();
        let table = error.table().map(|table| format!(" in {table}")).unwrap_or_default();
        let place = error.place().map(|place| format!(" ({place})")).unwrap_or_default();
        // The usual remedy for a refusal is to run this very check.
        let remedy = error.remedy().filter(|remedy| !remedy.contains("orefine check")).map(str::to_owned);
        Self { remedy, ..Self::new(name, Verdict::Fail, format!("{code}{}{table}{place}", error.cause())) }
    }

    /// A pass if `holds`, and otherwise a failure that `sql` fixes.
    fn test(name: &str, holds: bool, detail: impl Into<String>, sql: Vec<String>) -> Self {
        let finding = Self::new(name, if holds { Verdict::Pass } else { Verdict::Fail }, detail);
        if holds { finding } else { Self { sql, ..finding } }
    }

    #[must_use]
    pub fn with_remedy(self, remedy: &str) -> Self {
        Self { remedy: (self.verdict != Verdict::Pass).then(|| remedy.to_owned()), ..self }
    }
}

/// What one test found, or else why it could not run, with the grants that would let it.
fn or_refused(name: &str, grants: Vec<String>, outcome: Attempt<Vec<Finding>>) -> Vec<Finding> {
    outcome.unwrap_or_else(|fault| {
        let is_refused = matches!(fault.class, Class::BadCredentials | Class::Refused | Class::TableChanged);
        vec![Finding { sql: if is_refused { grants } else { Vec::new() }, ..Finding::of_error(name, &fault.error) }]
    })
}

fn advice(site: &Site) -> Advice {
    let is_rds = site.mining().and_then(|mining| mining.source().rows(sql::RDS_SCHEMA, &[], |_| Ok(())));
    Advice {
        user: site.source.user.clone(),
        is_common: site.source.scope == ContainerScope::Root,
        is_rds: is_rds.is_ok_and(|rows| !rows.is_empty()),
    }
}

/// What the tests of the database found.
pub struct DatabaseReport {
    pub findings: Vec<Finding>,
    /// If not, another try could lock the account.
    pub has_logged_in: bool,
}

/// Tests the database and its containers. [`super::OracleSource::check_tables`] tests each table.
pub fn check_database(config: &OracleConfig, tables: &TableFilter) -> DatabaseReport {
    let site = match Site::discover(config) {
        Ok(site) => Arc::new(site),
        Err(fault) => {
            let user = config.user.as_deref().unwrap_or("OREFINE").to_uppercase();
            let advice = Advice { is_common: user.starts_with("C##"), user, is_rds: false };
            let grants = [vec![advice.grant("CREATE SESSION")], advice.grant_catalog()].concat();
            return DatabaseReport { findings: or_refused("login", grants, Err(fault)), has_logged_in: false };
        }
    };
    let advice = advice(&site);
    let detail = format!("{} at {}, DBID {}", site.source.user, site.source.name, site.source.identity.id);
    let mut findings = vec![Finding::new("login", Verdict::Pass, detail)];
    match site.mining() {
        _ if config.poll.is_some() => findings.extend(super::poll::check_polling(&site)),
        Ok(mining) => findings.extend(database::check(&site, &mining, tables, &advice)),
        Err(fault) => findings.extend(or_refused("topology", advice.grant_catalog(), Err(fault))),
    }
    DatabaseReport { findings, has_logged_in: true }
}
