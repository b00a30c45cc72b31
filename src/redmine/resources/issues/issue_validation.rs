//! Validates a new issue with a probe that has an invalid subject.

use serde_json::json;

use super::issue_writes::delete_issue;
use crate::redmine::field_value::MAX_SUBJECT_CHARS;
use crate::redmine::fields::{DESCRIPTION, FieldUpdates, PARENT, SUBJECT};
use crate::redmine::http::{HttpRequest, HttpResponse};
use crate::redmine::model::NamedRef;
use crate::redmine::write::validation_probe::{FailurePolicy, ValidationProbe};
use crate::redmine::{Method, RedmineClient};
use crate::util::error::{Result, WriteState};

#[derive(Clone, Copy, PartialEq)]
pub enum ParentSource {
    /// The parent, if any, is among the values.
    Values,
    /// An earlier write of the batch creates the parent.
    EarlierWrite,
}

/// Returns Redmine's messages about `updates`, in the account's language. The list is empty if they are valid,
/// or if the request fails.
pub fn probe_new_issue_errors(
    redmine: RedmineClient,
    project_id: u64,
    updates: &FieldUpdates,
    parent_source: ParentSource,
) -> Result<Vec<String>> {
    let mut attributes = updates.build_creation_body(project_id);
    attributes.insert(SUBJECT.key.into(), "".into());
    if let Some(description) = attributes.get_mut(DESCRIPTION.key) {
        // The text may be private, and only its presence is validated.
        *description = "-".into();
    }
    let mut control_attributes = attributes.clone();
    control_attributes.insert(SUBJECT.key.into(), "-".repeat(MAX_SUBJECT_CHARS + 1).into());
    if parent_source == ParentSource::EarlierWrite {
        // This excludes the error about a required parent, which does not exist yet.
        control_attributes.insert(PARENT.get_write_key().into(), "invalid".into());
    }

    let probe = ValidationProbe {
        method: Method::POST,
        path: "/issues.json".into(),
        failure_policy: FailurePolicy::Ignore,
        handle_acceptance: delete_stored_probe,
    };
    probe.probe_record_errors(redmine, &json!({"issue": attributes}), &json!({"issue": control_attributes}))
}

/// Redmine stores the probe if a plugin supplies a subject.
fn delete_stored_probe(redmine: RedmineClient, _: &HttpRequest, response: &HttpResponse) -> Result<()> {
    let Ok(NamedRef { id, .. }) = response.parse_json_field("issue") else { return Ok(()) };
    delete_issue(redmine, id).map_err(|error| {
        error
            .add_context(format!("Redmine stored a validation request as issue #{id}; delete it"))
            .set_write_state(WriteState::Partial)
    })
}
