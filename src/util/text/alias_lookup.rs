//! Resolves a key from user input to an argument, column or field.

use super::normalize_key;

pub trait Aliased {
    fn get_name(&self) -> &str;

    /// Alternative names that are accepted but not documented.
    fn get_aliases(&self) -> &[&str];
}

/// Tries an exact match, then a normalized match, then a match with another suffix.
/// At each stage a name takes precedence over an alias.
pub fn find_by_name_or_alias<'a, T: Aliased>(candidates: &'a [T], input: &str) -> Option<&'a T> {
    let key = normalize_key(input);
    find_matching_candidate(candidates, &|name| name == input)
        .or_else(|| find_matching_candidate(candidates, &|name| normalize_key(name) == key))
        .or_else(|| find_matching_candidate(candidates, &|name| build_suffix_variant(name) == key))
}

fn find_matching_candidate<'a, T: Aliased>(
    candidates: &'a [T],
    is_match: &dyn Fn(&str) -> bool,
) -> Option<&'a T> {
    candidates.iter().find(|candidate| is_match(candidate.get_name())).or_else(|| {
        candidates.iter().find(|candidate| candidate.get_aliases().iter().any(|alias| is_match(alias)))
    })
}

/// Returns the normalized `name` without its `_id`, `_date` or `_on` suffix, or with `id` appended if it has none.
fn build_suffix_variant(name: &str) -> String {
    match ["_id", "_date", "_on"].iter().find_map(|suffix| name.strip_suffix(suffix)) {
        Some(stem) => normalize_key(stem),
        None => normalize_key(name) + "id",
    }
}
