//! How a connector reaches the database.

use super::draft::Draft;

/// Sets `connect` in `table` from the JDBC URL in `key`, or else from `otherwise`, or else to a variable.
pub fn connect(draft: &mut Draft, key: &str, otherwise: Option<String>, table: &str, variable: &str) {
    let address = match draft.take(key) {
        Some(url) => split_url(&url).map(|(address, properties)| {
            let folder = properties.split('&').filter_map(|it| it.split_once('=')).find(|it| it.0 == "TNS_ADMIN");
            tns_admin(draft, folder.map(|(_, folder)| folder.to_owned()));
            connect_string(address)
        }),
        None => otherwise,
    };
    let address = draft.text_or_variable(address, variable);
    draft.set(&format!("{table}.connect"), address);
}

pub fn tns_admin(draft: &mut Draft, folder: Option<String>) {
    if folder.is_some() {
        let folder = draft.text_or_variable(folder, "TNS_ADMIN");
        draft.set("source.oracle.tns_admin", folder);
    }
}

pub fn user(draft: &mut Draft, user: Option<String>, table: &str) {
    let (user, password) = (draft.text_or_variable(user, "ORACLE_USER"), draft.variable("ORACLE_PASSWORD"));
    draft.set(&format!("{table}.user"), user);
    draft.set(&format!("{table}.password"), password);
}

/// The address and Java's properties, without the login. `None` if it is unclear where a password ends.
fn split_url(url: &str) -> Option<(&str, &str)> {
    let (login, rest) = url.rsplit_once('@')?;
    (!login.contains('?')).then(|| rest.split_once('?').unwrap_or((rest, "")))
}

/// What Oracle's own client takes for a JDBC address.
fn connect_string(address: &str) -> String {
    let address = address.trim_start_matches("//");
    match address.split(':').collect::<Vec<_>>()[..] {
        [host, port, sid] if !address.contains(['/', '(']) => {
            format!("(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST={host})(PORT={port}))(CONNECT_DATA=(SID={sid})))")
        }
        _ => address.to_owned(),
    }
}
