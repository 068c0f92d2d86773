//! Looks up columns by the engine's rules, with the engine's libraries.

use globset::GlobBuilder;
use regex_automata::meta::Regex;

/// The places in `paths` of the columns and fields that a name or glob stands for.
pub fn select(paths: &[String], pattern: &str) -> Vec<u32> {
    let wanted = pattern.trim().to_uppercase();
    let matching = |test: &dyn Fn(&str) -> bool| -> Vec<u32> {
        let candidates = paths.iter().zip(0..).filter(|(path, _)| !path.contains('.') || pattern.contains('.'));
        candidates.filter(|(path, _)| test(&path.to_uppercase())).map(|(_, number)| number).collect()
    };
    // A name is first taken as it stands, since a quoted one may hold a glob's characters.
    let found = matching(&|path| path == wanted || path == pattern.to_uppercase());
    if !found.is_empty() || !pattern.contains(['*', '?', '[', '{', '\\']) {
        return found;
    }
    let regex = compile(&wanted);
    matching(&|path| regex.is_match(path))
}

/// `globset` writes a regex over bytes, in which `?` would match only a part of a character outside ASCII.
fn compile(glob: &str) -> Regex {
    let parsed = GlobBuilder::new(glob).backslash_escape(true).build().expect("the pattern is a glob");
    let mut regex = parsed.regex().replacen("(?-u)", "(?s)", 1);
    for character in glob.chars().filter(|character| !character.is_ascii()).map(String::from) {
        let bytes: Vec<_> = character.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
        regex = regex.replace(&bytes.concat(), &character);
    }
    Regex::new(&regex).expect("a glob makes a valid regex")
}

#[cfg(test)]
mod tests {
    #[test]
    fn braces_escapes_scripts_and_literal_names_match_as_in_the_engine() {
        let paths = ["EMAIL", "PRÉNOM", "A[1]", "A1", "DOC", "DOC.city"].map(String::from);
        for (pattern, expected) in [
            ("{email,phone}", &[0][..]),
            (" pr?nom ", &[1]),
            ("a[1]", &[2]),
            (r"A\[*", &[2]),
            ("D*", &[4]),
            ("{DOC.CITY,EMAIL}", &[0, 5]),
        ] {
            assert_eq!(super::select(&paths, pattern), expected, "{pattern}");
        }
    }
}
