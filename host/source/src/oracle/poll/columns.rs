//! Tells from two readings of the dictionary which column was which, so that a rename cannot reveal a hidden one.
//!
//! DDL never reorders stored columns, and adds them only at the end. A new name in the place of one that has gone is
//! therefore taken for a rename. If that is wrong, the cost is at most a question to the operator.

use std::collections::BTreeMap;

/// The earlier name of each column that was renamed, or `None` if the readings leave that open.
/// Both lists are in the order of storage.
pub fn find_renames(old: &[String], new: &[String]) -> Option<BTreeMap<String, String>> {
    let is_kept = |name: &String| old.contains(name) && new.contains(name);
    if !old.iter().filter(|name| is_kept(name)).eq(new.iter().filter(|name| is_kept(name))) {
        return None;
    }
    let (mut stretches, mut renames) = (old.split(is_kept).zip(new.split(is_kept)).peekable(), BTreeMap::new());
    while let Some((gone, come)) = stretches.next() {
        let is_clear = match stretches.peek() {
            Some(_) => come.is_empty() || come.len() == gone.len(),
            None => come.is_empty() || gone.len() <= 1,
        };
        if !is_clear {
            return None;
        }
        renames.extend(come.iter().cloned().zip(gone.iter().cloned()));
    }
    Some(renames)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renames(old: &str, new: &str) -> Option<String> {
        let names = |letters: &str| letters.chars().map(String::from).collect::<Vec<_>>();
        Some(find_renames(&names(old), &names(new))?.into_iter().map(|(new, old)| old + &new).collect())
    }

    #[test]
    fn a_new_name_in_an_old_place_is_a_rename() {
        for (new, found) in [("abc", ""), ("abcd", ""), ("c", ""), ("xbc", "ax"), ("xyc", "axby"), ("abxy", "cx")] {
            assert_eq!(renames("abc", new).as_deref(), Some(found), "{new}");
        }
    }

    #[test]
    fn swapped_reused_and_half_dropped_names_stay_open() {
        for new in ["bac", "axcb", "abxc", "xc", "axy"] {
            assert_eq!(renames("abc", new), None, "{new}");
        }
    }
}
