//! The tables that Oracle makes for its own use inside users' schemas.
//!
//! Many of them hold copies of users' rows under another name, where no plugin that names the real table would hide them.

/// What must follow a prefix for the name to be one of Oracle's own. By convention, a prefix with a `$` is enough by
/// itself.
enum Rest {
    Anything,
    Digits,
    /// Digits at the end, as in `SYS_EXPORT_SCHEMA_01`.
    EndsInDigit,
    EndsInDollar,
}

const NAMES: [(&str, Rest); 23] = [
    // Materialized view logs, and the interim table of `DBMS_REDEFINITION.REDEF_TABLE`.
    ("MLOG$", Rest::Anything),
    ("RUPD$", Rest::Anything),
    ("REDEF$", Rest::Anything),
    // The compression advisor's copies.
    ("CMP1$", Rest::Digits),
    ("CMP2$", Rest::Digits),
    ("CMP3$", Rest::Digits),
    ("CMP4$", Rest::Digits),
    ("DBMS_TABCOMP_TEMP_", Rest::Anything),
    // The journals of online index builds and table moves.
    ("SYS_JOURNAL_", Rest::Digits),
    ("SYS_RMTAB$", Rest::Anything),
    // Parts of index-organized tables.
    ("SYS_IOT_", Rest::EndsInDigit),
    // Data Pump's master and external tables.
    ("SYS_EXPORT_", Rest::EndsInDigit),
    ("SYS_IMPORT_", Rest::EndsInDigit),
    ("SYS_SQL_FILE_", Rest::EndsInDigit),
    ("ET$", Rest::Anything),
    // Text, spatial and vector indexes.
    ("DR$", Rest::Anything),
    ("DR#", Rest::Anything),
    ("MDRT_", Rest::EndsInDollar),
    ("MDXT_", Rest::EndsInDollar),
    ("VECTOR$", Rest::Anything),
    // Flashback archives, and the helpers of queue tables.
    ("SYS_FBA_", Rest::EndsInDigit),
    ("AQ$", Rest::Anything),
    // The logs of pipelines that capture by trigger, which hold keys.
    ("OREFINE$", Rest::Anything),
];

/// If the table is one of Oracle's own, the prefix that shows it, such as `MLOG$`.
pub fn internal_table_prefix(table: &str) -> Option<&'static str> {
    let fits = |(prefix, kind): &&(&str, Rest)| {
        table.strip_prefix(prefix).is_some_and(|rest| match kind {
            Rest::Anything => true,
            Rest::Digits => !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit()),
            Rest::EndsInDigit => rest.ends_with(|last: char| last.is_ascii_digit()),
            Rest::EndsInDollar => rest.ends_with('$'),
        })
    };
    NAMES.iter().find(fits).map(|(prefix, _)| *prefix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_tables_with_similar_names_are_not_oracles() {
        for name in ["MLOG$_T", "CMP4$7311", "SYS_JOURNAL_81", "SYS_EXPORT_SCHEMA_01", "DR$NOTES$I", "MDRT_1A2F$"] {
            assert!(internal_table_prefix(name).is_some(), "{name}");
        }
        for name in ["MLOG", "CMP4_2024", "SYS_JOURNAL_ENTRY", "SYS_EXPORT_LOG", "DRIVERS", "MDRT_RATES", "ERR$_T"] {
            assert_eq!(internal_table_prefix(name), None, "{name}");
        }
    }
}
