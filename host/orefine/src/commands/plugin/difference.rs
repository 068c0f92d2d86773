//! Says how two files of JSON lines differ, field by field where it can.

use console::style;
use serde_json::Value;
use similar::{Algorithm, DiffOp};

const MOST_LINES: usize = 60;
const LONGEST_VALUE: usize = 400;

/// `None` if they hold the same values, however those are spaced.
pub fn describe(expected: &str, actual: &str) -> Option<String> {
    let (expected, actual) = (normalised(expected), normalised(actual));
    let mut report = Vec::new();
    for step in similar::capture_diff_slices(Algorithm::Myers, &expected, &actual) {
        if matches!(step, DiffOp::Equal { .. }) {
            continue;
        }
        let (old, new) = (step.old_range(), step.new_range());
        for index in 0..old.len().max(new.len()) {
            let line = |lines: &[String]| lines.get(index).map(|line| parse(line));
            let (old_line, new_line) = (line(&expected[old.clone()]), line(&actual[new.clone()]));
            let number = old.start + index.min(old.len()) + 1;
            compare(&format!("line {number}"), old_line.as_ref(), new_line.as_ref(), &mut report);
        }
    }
    if report.len() > MOST_LINES {
        let rest = report.len() - MOST_LINES;
        report.truncate(MOST_LINES);
        report.push(format!("  and {rest} more lines"));
    }
    (!report.is_empty()).then(|| report.join("\n"))
}

fn normalised(text: &str) -> Vec<String> {
    text.lines().filter(|line| !line.trim().is_empty()).map(|line| parse(line).to_string()).collect()
}

fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|_| line.into())
}

fn compare(path: &str, expected: Option<&Value>, actual: Option<&Value>, report: &mut Vec<String>) {
    if expected == actual {
        return;
    }
    if let (Some(Value::Object(expected)), Some(Value::Object(actual))) = (expected, actual) {
        let separator = if path.contains(',') { "." } else { ", " };
        for key in expected.keys().chain(actual.keys().filter(|key| !expected.contains_key(*key))) {
            compare(&format!("{path}{separator}{key}"), expected.get(key), actual.get(key), report);
        }
        return;
    }
    let show = |value: Option<&Value>| match value {
        Some(value) => console::truncate_str(&value.to_string(), LONGEST_VALUE, "...").into_owned(),
        None => "(nothing)".to_owned(),
    };
    report.push(format!("  {path}"));
    report.push(style(format!("  - expected {}", show(expected))).red().to_string());
    report.push(style(format!("  + got      {}", show(actual))).green().to_string());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(expected: &str, actual: &str) -> Option<String> {
        describe(expected, actual).map(|report| console::strip_ansi_codes(&report).into_owned())
    }

    #[test]
    fn spacing_and_line_ends_do_not_count() {
        assert_eq!(plain("{ \"a\": 1 }\r\n\r\n", "{\"a\":1}\n"), None);
    }

    #[test]
    fn null_differs_from_a_column_that_is_left_out() {
        let report = plain("{\"a\":1}\n{\"after\":{\"A\":\"x\",\"B\":null}}", "{\"a\":1}\n{\"after\":{\"A\":\"x\"}}");
        assert_eq!(report.unwrap(), "  line 2, after.B\n  - expected null\n  + got      (nothing)");
    }

    #[test]
    fn a_missing_or_extra_change_is_shown_whole_and_alone() {
        let (two, three) = ("{\"a\":1}\n{\"a\":3}", "{\"a\":1}\n{\"a\":2}\n{\"a\":3}");
        assert_eq!(plain(three, two).unwrap(), "  line 2\n  - expected {\"a\":2}\n  + got      (nothing)");
        assert_eq!(plain(two, three).unwrap(), "  line 2\n  - expected (nothing)\n  + got      {\"a\":2}");
    }
}
