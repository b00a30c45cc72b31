//! Matches a name or id against a list of candidates. It never guesses: an input that matches no candidate,
//! or several, is an error that lists them.

pub mod name_candidates;
pub mod name_resolution;

use std::collections::HashSet;

use serde::Serialize;

use crate::redmine::model::{NamedRef, User};
use crate::util::error::{Error, Result, build_validation_error};
use crate::util::sort::IndirectSort;
use crate::util::text::{compute_word_match_distance, normalize_text, truncate_with_ellipsis};

const MAX_LISTED_CANDIDATES: usize = 25;
const MAX_CANDIDATE_NAME_BYTES: usize = 120;
const MAX_QUOTED_INPUT_BYTES: usize = 80;

/// An unresolved name or id from an argument.
#[derive(Clone, Debug, PartialEq)]
pub struct NameOrId(pub String);

impl NameOrId {
    /// Parses `42` or `#42`.
    pub fn parse_id(&self) -> Option<u64> {
        let text = normalize_text(&self.0);
        let digits = text.strip_prefix('#').unwrap_or(&text);
        // `parse` alone would accept a leading `+`.
        if digits.bytes().all(|byte| byte.is_ascii_digit()) { digits.parse().ok() } else { None }
    }

    /// Also accepts `cf_12` as the id of a custom field.
    pub fn from_custom_field_key(key: &str) -> Self {
        match key.strip_prefix("cf_") {
            Some(digits) if digits.parse::<u64>().is_ok() => Self(format!("#{digits}")),
            _ => Self(key.to_owned()),
        }
    }

    pub fn matches_keyword(&self, keyword: &str) -> bool {
        normalize_text(&self.0) == keyword
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntityKind {
    Project,
    User,
    Status,
    Tracker,
    Priority,
    Version,
    Category,
    Activity,
    CustomField,
    SavedQuery,
}

impl EntityKind {
    fn get_label(self) -> &'static str {
        match self {
            Self::Project => "project",
            Self::User => "user",
            Self::Status => "status",
            Self::Tracker => "tracker",
            Self::Priority => "priority",
            Self::Version => "version",
            Self::Category => "category",
            Self::Activity => "activity",
            Self::CustomField => "custom field",
            Self::SavedQuery => "saved query",
        }
    }

    /// Whether every user can list all entities of this kind. If not, an unlisted id may still be valid.
    pub(super) fn is_enumerable(self) -> bool {
        matches!(self, Self::Status | Self::Tracker | Self::Priority | Self::Activity)
    }
}

#[derive(Clone)]
pub struct NameCandidate {
    pub reference: NamedRef,
    /// A user's login or a project's identifier.
    pub alias: String,
}

impl From<NamedRef> for NameCandidate {
    fn from(reference: NamedRef) -> Self {
        Self { reference, alias: String::new() }
    }
}

impl From<&User> for NameCandidate {
    fn from(user: &User) -> Self {
        Self { reference: user.build_named_ref(), alias: user.login.clone() }
    }
}

/// Returns the only candidate that matches `name`.
pub fn select_candidate(kind: EntityKind, name: &NameOrId, candidates: &[NameCandidate]) -> Result<NamedRef> {
    let input = truncate_with_ellipsis(&name.0, MAX_QUOTED_INPUT_BYTES);
    let label = kind.get_label();
    match find_matching_candidates(kind, name, candidates).as_slice() {
        [candidate] => Ok(candidate.reference.clone()),
        [] => {
            let mut suggestions = deduplicate_candidates(candidates.iter());
            suggestions.sort_indirectly_by_cached_key(|candidate| {
                compute_word_match_distance(&name.0, &candidate.reference.name)
            });
            let hint = if kind == EntityKind::User { " The user may not be a project member." } else { "" };
            let message = format!("No {label} matches \"{input}\".{hint} Use one of the candidates.");
            Err(attach_candidates(build_validation_error(message), &suggestions))
        }
        matches => {
            let example_id = matches[0].reference.id;
            let message =
                format!("More than one {label} matches \"{input}\". Pass its id, as in \"#{example_id}\".");
            Err(attach_candidates(build_validation_error(message), matches))
        }
    }
}

/// Like `select_candidate`, but returns `None` if no candidate matches.
pub fn select_optional_candidate(
    kind: EntityKind,
    name: &NameOrId,
    candidates: &[NameCandidate],
) -> Result<Option<NamedRef>> {
    if has_matching_candidate(kind, name, candidates) {
        select_candidate(kind, name, candidates).map(Some)
    } else {
        Ok(None)
    }
}

pub(super) fn has_matching_candidate(
    kind: EntityKind,
    name: &NameOrId,
    candidates: &[NameCandidate],
) -> bool {
    !find_matching_candidates(kind, name, candidates).is_empty()
}

fn find_matching_candidates<'a>(
    kind: EntityKind,
    name: &NameOrId,
    candidates: &'a [NameCandidate],
) -> Vec<&'a NameCandidate> {
    let id = name.parse_id();
    let normalized_name = normalize_text(&name.0);
    // An exact identifier and an explicit `#12` are unique, even if another candidate has that name.
    let exact_match = candidates.iter().find(|candidate| match kind {
        EntityKind::Project if candidate.alias == name.0 => true,
        EntityKind::User if format_name_with_id(&candidate.reference) == name.0 => true,
        _ => normalized_name.starts_with('#') && id == Some(candidate.reference.id),
    });
    if let Some(candidate) = exact_match {
        return vec![candidate];
    }
    let input_variants = list_name_variants(kind, &normalized_name);
    deduplicate_candidates(candidates.iter().filter(|candidate| {
        id == Some(candidate.reference.id)
            || normalize_text(&candidate.alias) == normalized_name
            || list_name_variants(kind, &normalize_text(&candidate.reference.name))
                .iter()
                .any(|variant| input_variants.contains(variant))
    }))
}

/// Returns the name of `user`, with the id appended if another candidate has the same name.
/// `select_candidate` accepts both forms.
pub fn format_unambiguous_name(user: &NamedRef, candidates: &[NameCandidate]) -> String {
    let is_ambiguous =
        candidates.iter().any(|other| other.reference.id != user.id && other.reference.name == user.name);
    if is_ambiguous { format_name_with_id(user) } else { user.name.clone() }
}

fn format_name_with_id(user: &NamedRef) -> String {
    format!("{} #{}", user.name, user.id)
}

pub(super) fn are_user_names_equal(first: &str, second: &str) -> bool {
    list_name_variants(EntityKind::User, &normalize_text(first))
        .contains(&list_name_variants(EntityKind::User, &normalize_text(second))[0])
}

/// A user's first and last names match in either order, with or without a separator.
fn list_name_variants(kind: EntityKind, normalized_name: &str) -> Vec<String> {
    if kind != EntityKind::User {
        return vec![normalized_name.split_whitespace().collect::<Vec<_>>().join(" ")];
    }
    let words = normalized_name.split([' ', ',']);
    vec![words.clone().collect(), words.rev().collect()]
}

fn deduplicate_candidates<'a>(candidates: impl Iterator<Item = &'a NameCandidate>) -> Vec<&'a NameCandidate> {
    let mut seen_ids = HashSet::new();
    candidates.filter(|candidate| seen_ids.insert(candidate.reference.id)).collect()
}

fn attach_candidates(error: Error, candidates: &[&NameCandidate]) -> Error {
    #[derive(Serialize)]
    struct CandidateOutput<'a> {
        id: u64,
        name: String,
        alias: &'a str,
    }
    let listed_candidates: Vec<CandidateOutput> = candidates
        .iter()
        .take(MAX_LISTED_CANDIDATES)
        .map(|NameCandidate { reference, alias }| CandidateOutput {
            id: reference.id,
            name: truncate_with_ellipsis(&reference.name, MAX_CANDIDATE_NAME_BYTES),
            alias,
        })
        .collect();
    let total_count = (candidates.len() > MAX_LISTED_CANDIDATES).then_some(candidates.len());
    error.add_detail("candidates", listed_candidates).add_detail("candidates_total", total_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select_candidate_id(kind: EntityKind, input: &str, names: &[&str]) -> Result<u64> {
        let candidates: Vec<NameCandidate> =
            (1..).zip(names).map(|(id, name)| NamedRef { id, name: name.to_string() }.into()).collect();
        select_candidate(kind, &NameOrId(input.into()), &candidates).map(|reference| reference.id)
    }

    #[test]
    fn select_candidate_matches_full_user_name_in_either_order() {
        for input in ["山田 太郎", "太郎　山田", "山田太郎"] {
            assert_eq!(select_candidate_id(EntityKind::User, input, &["Ann Lee", "太郎 山田"]).unwrap(), 2);
        }
        assert_eq!(select_candidate_id(EntityKind::User, "太郎 山田", &["山田太郎"]).unwrap(), 1);
        assert!(select_candidate_id(EntityKind::User, "山田", &["太郎 山田"]).is_err());
    }

    #[test]
    fn select_candidate_fails_when_number_matches_both_id_and_name() {
        assert!(
            select_candidate_id(EntityKind::Version, "1", &["2031", "1"])
                .unwrap_err()
                .message
                .contains("More than one")
        );
        assert_eq!(select_candidate_id(EntityKind::Version, "#1", &["2031", "1"]).unwrap(), 1);
        assert_eq!(select_candidate_id(EntityKind::Version, "2031", &["2031", "1"]).unwrap(), 1);
    }
}
