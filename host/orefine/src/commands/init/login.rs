//! How a connector reaches the database.

use super::draft::ConfigDraft;

/// The settings after a `?` that Oracle's own client takes too: "Support for Easy Connect Plus" in the Net Services
/// Administrator's Guide.
const EASY_CONNECT_SETTINGS: &str = "connect_timeout enable expire_time failover load_balance recv_buf_size retry_count \
    retry_delay sdu send_buf_size source_route ssl_server_cert_dn ssl_server_dn_match transport_connect_timeout \
    wallet_location";

/// Sets `connect` in `table` from the JDBC URL in `key`, or else from `otherwise`, or else to a variable.
pub fn connect(draft: &mut ConfigDraft, key: &str, otherwise: Option<String>, table: &str, variable: &str) {
    let address = match draft.take(key) {
        Some(url) => split_url(&url).map(|(address, properties)| with_properties(draft, key, address, properties)),
        None => otherwise,
    };
    let address = draft.text_or_variable(address, variable);
    draft.set(&format!("{table}.connect"), address);
}

/// The connect string, with those of the URL's properties that it can hold. The others may be secrets, so the remark
/// gives only their names.
fn with_properties(draft: &mut ConfigDraft, key: &str, address: &str, properties: &str) -> String {
    let mut connect = connect_string(address);
    let (is_easy_connect, mut separator) = (connect.contains('/') && !connect.contains('('), '?');
    for (name, value) in properties.split('&').filter_map(|property| property.split_once('=')) {
        if name.eq_ignore_ascii_case("TNS_ADMIN") {
            tns_admin(draft, Some(value.to_owned()));
        } else if is_easy_connect && EASY_CONNECT_SETTINGS.split(' ').any(|it| it.eq_ignore_ascii_case(name)) {
            connect += &format!("{separator}{name}={value}");
            separator = '&';
        } else {
            draft.remark(
                key,
                format!("its `{}` is not carried; set its counterpart in sqlnet.ora", name.escape_debug()),
            );
        }
    }
    connect
}

pub fn tns_admin(draft: &mut ConfigDraft, folder: Option<String>) {
    if folder.is_some() {
        let folder = draft.text_or_variable(folder, "TNS_ADMIN");
        draft.set("source.oracle.tns_admin", folder);
    }
}

pub fn user(draft: &mut ConfigDraft, user: Option<String>, table: &str) {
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
