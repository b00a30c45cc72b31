//! Converts an issue's journals to field differences, with names instead of ids.

use serde_json::Value;

use crate::redmine::field_diff::{FieldChange, FieldDiff};
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{DESCRIPTION, FIELDS, IssueField, STATUS};
use crate::redmine::model::{Issue, Journal, JournalDetail, NamedRef};
use crate::redmine::name_resolution::EntityKind;
use crate::redmine::{ProjectScope, RedmineClient, name_candidates};
use crate::util::error::Result;
use crate::util::sort::IndirectSort;

pub struct JournalDiffer<'a> {
    issue: &'a Issue,
    references: Vec<(EntityKind, NamedRef)>,
}

impl<'a> JournalDiffer<'a> {
    /// Fetches only the name lists that `journals` require and that `issue` does not supply.
    pub fn new(redmine: RedmineClient, issue: &'a Issue, journals: &[&Journal]) -> Result<Self> {
        let field_references = FIELDS
            .iter()
            .filter_map(|field| Some((field.entity_kind?, (field.get_value)(issue).as_reference()?.clone())));
        let statuses = issue
            .allowed_statuses
            .iter()
            .flatten()
            .map(|status| (EntityKind::Status, status.build_named_ref()));
        let users = journals.iter().map(|journal| (EntityKind::User, journal.user.clone()));
        let mut differ = Self { issue, references: field_references.chain(statuses).chain(users).collect() };

        let mut unresolved_ids: Vec<(EntityKind, u64)> = Vec::new();
        for detail in iter_details(journals) {
            let Some(kind) = find_entity_kind(detail) else { continue };
            for value in [&detail.old_value, &detail.new_value] {
                unresolved_ids.extend(parse_id(value).map(|id| (kind, id)));
            }
        }
        let scope = &ProjectScope::Subtree(issue.project.id);
        for redmine in [redmine, redmine.bypass_cache()] {
            unresolved_ids.retain(|&(kind, id)| differ.find_reference(kind, id).is_none());
            let mut kinds: Vec<EntityKind> = unresolved_ids.iter().map(|&(kind, _)| kind).collect();
            kinds.sort_indirectly();
            kinds.dedup();
            let candidate_lists = redmine.map_concurrently(&kinds, |&kind| {
                name_candidates::fetch_default_candidates(redmine, kind, scope)
            })?;
            for (&kind, candidates) in kinds.iter().zip(candidate_lists) {
                differ.references.extend(candidates.into_iter().map(|candidate| (kind, candidate.reference)));
            }
        }
        Ok(differ)
    }

    /// Returns each field's first old value and last new value.
    pub fn compute_differences(&self, journals: &[&Journal]) -> Vec<FieldDiff> {
        let mut diffs: Vec<FieldDiff> = Vec::new();
        for detail in iter_details(journals) {
            let old_value = self.parse_detail_value(detail, &detail.old_value);
            let new_value = self.parse_detail_value(detail, &detail.new_value);
            let initial_diff = self.build_initial_diff(detail, &old_value);
            let index = diffs.iter().position(|diff| diff.name == initial_diff.name).unwrap_or(diffs.len());
            if index == diffs.len() {
                diffs.push(initial_diff);
            }
            match &mut diffs[index].change {
                FieldChange::Replaced { to, .. } => *to = new_value,
                FieldChange::Collection { added, removed } => {
                    if new_value != FieldValue::Empty {
                        added.push(new_value);
                    }
                    if old_value != FieldValue::Empty {
                        removed.push(old_value);
                    }
                }
                FieldChange::Modified => {}
            }
        }
        diffs
    }

    /// Returns the status before the first change, and the status after each change.
    pub fn list_status_history(&self, journals: &[&Journal]) -> Vec<FieldValue> {
        let mut statuses = Vec::new();
        for detail in iter_details(journals).filter(|detail| find_detail_field(detail) == Some(&STATUS)) {
            if statuses.is_empty() {
                statuses.push(self.parse_detail_value(detail, &detail.old_value));
            }
            statuses.push(self.parse_detail_value(detail, &detail.new_value));
        }
        statuses
    }

    fn find_reference(&self, kind: EntityKind, id: u64) -> Option<&NamedRef> {
        self.references
            .iter()
            .find(|(other_kind, reference)| *other_kind == kind && reference.id == id)
            .map(|(_, reference)| reference)
    }

    /// Returns the diff of the field that `detail` changes, before any new value is recorded in it.
    fn build_initial_diff(&self, detail: &JournalDetail, old_value: &FieldValue) -> FieldDiff {
        let scalar = FieldChange::Replaced { from: old_value.clone(), to: FieldValue::Empty };
        let collection = FieldChange::Collection { added: vec![], removed: vec![] };
        let (name, change) = match (find_detail_field(detail), detail.property.as_str()) {
            (Some(field), _) if *field == DESCRIPTION => (field.name.into(), FieldChange::Modified),
            (Some(field), _) => (field.name.into(), scalar),
            (None, "cf") => match detail.name.parse().ok().and_then(|id| self.issue.get_custom_value(id)) {
                Some(field) if field.multiple => (field.name.clone(), collection),
                Some(field) => (field.name.clone(), scalar),
                None => (format!("cf_{}", detail.name), scalar),
            },
            (None, "attachment") => ("attachments".into(), collection),
            (None, "relation") => (detail.name.clone(), collection),
            _ if detail.name == "child_id" => (detail.name.clone(), collection),
            _ => (detail.name.clone(), scalar),
        };
        FieldDiff { name, change }
    }

    fn parse_detail_value(&self, detail: &JournalDetail, value: &Value) -> FieldValue {
        if let Some(kind) = find_entity_kind(detail)
            && let Some(id) = parse_id(value)
        {
            return self.find_reference(kind, id).cloned().unwrap_or_else(|| NamedRef::from_id(id)).into();
        }
        if value.is_null() { FieldValue::Empty } else { value.clone().into() }
    }
}

fn iter_details<'a>(journals: &'a [&Journal]) -> impl Iterator<Item = &'a JournalDetail> {
    journals.iter().flat_map(|journal| &journal.details)
}

fn find_detail_field(detail: &JournalDetail) -> Option<&'static IssueField> {
    IssueField::iter_writable_fields().find(|field| detail.property == "attr" && field.key == detail.name)
}

fn find_entity_kind(detail: &JournalDetail) -> Option<EntityKind> {
    find_detail_field(detail)?.entity_kind
}

fn parse_id(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}
