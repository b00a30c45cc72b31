//! The arguments that `create_issue` and `update_issue` share.

use jiff::civil::Date;

use crate::redmine::field_value::MAX_SUBJECT_CHARS;
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::name_resolution::NameOrId;
use crate::services::change_set::unresolved_fields::UnresolvedFields;
use crate::tools::framework::argument_types::{CustomFieldInput, HoursArgument, PercentArgument};
use crate::tools::framework::arguments::arguments;
use crate::util::error::{Result, build_usage_error};

arguments! {
    struct IssueFieldArguments {
        description: Option<String>,
        tracker_id: Option<NameOrId>,
        status_id: Option<NameOrId>,
        priority_id: Option<NameOrId>,
        assigned_to_id | assignee_id: Option<NameOrId>,
        version_id | fixed_version_id: Option<NameOrId>,
        category_id: Option<NameOrId>,
        start_date: Option<Date>,
        due_date: Option<Date>,
        /// 1.5 or 1:30
        estimated_hours: Option<HoursArgument>,
        done_ratio: Option<PercentArgument>,
        is_private: Option<bool>,
        /// {name: value}; null clears
        custom_fields: CustomFieldInput,
    }
}

impl IssueFieldArguments {
    pub fn parse_unresolved_fields(
        &self,
        subject: Option<&str>,
        parent_id: Option<u64>,
    ) -> Result<UnresolvedFields> {
        let length = subject.unwrap_or_default().chars().count();
        if length > MAX_SUBJECT_CHARS {
            return Err(build_usage_error(format!(
                "`subject` has {length} characters, and Redmine takes {MAX_SUBJECT_CHARS} at most."
            )));
        }
        let references = [
            (&field::TRACKER, &self.tracker_id),
            (&field::STATUS, &self.status_id),
            (&field::PRIORITY, &self.priority_id),
            (&field::ASSIGNEE, &self.assigned_to_id),
            (&field::VERSION, &self.version_id),
            (&field::CATEGORY, &self.category_id),
        ];
        let mut resolved = FieldUpdates::default();
        resolved.set_optional_value(&field::DESCRIPTION, self.description.as_deref());
        resolved.set_optional_value(&field::START_DATE, self.start_date);
        resolved.set_optional_value(&field::DUE_DATE, self.due_date);
        resolved.set_optional_value(&field::ESTIMATE, self.estimated_hours.as_ref().map(|hours| hours.0));
        resolved.set_optional_value(&field::DONE_RATIO, self.done_ratio.as_ref().map(|percent| percent.0));
        resolved.set_optional_value(&field::IS_PRIVATE, self.is_private);
        resolved.set_optional_value(&field::SUBJECT, subject);
        resolved.set_optional_value(&field::PARENT, parent_id);
        Ok(UnresolvedFields {
            references: references
                .into_iter()
                .filter_map(|(field, name)| Some((field, name.clone()?)))
                .collect(),
            resolved,
            custom_fields: self.custom_fields.0.clone(),
            clock: self.custom_fields.1,
        })
    }
}
