//! Names that both Python and the API accept.

use std::collections::{HashMap, HashSet};

use crate::tool::check_name;

/// Leaves room for a suffix within the API's 128 characters.
const LONGEST_STEM: usize = 110;

/// A different usable name for each of `wanted`, which has no duplicates. One that is usable is kept.
pub(super) fn assign(wanted: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> =
        wanted.iter().filter(|name| is_usable(name)).cloned().collect();
    let mut last_numbers = HashMap::<String, usize>::new();
    let mut replace = |name: &str| {
        let stem = repair(name);
        let number = last_numbers.entry(stem.clone()).or_insert(1);
        let mut candidate = stem.clone();
        while !(is_usable(&candidate) && taken.insert(candidate.clone())) {
            *number += 1;
            candidate = format!("{stem}_{number}");
        }
        candidate
    };
    wanted.iter().map(|name| if is_usable(name) { name.clone() } else { replace(name) }).collect()
}

fn is_usable(name: &str) -> bool {
    check_name(name, true).is_ok()
}

fn repair(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let stem: String = name.chars().take(LONGEST_STEM).map(plain).collect();
    if is_usable(&stem) { stem } else { format!("tool_{stem}") }
}
