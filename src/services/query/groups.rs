//! Computes grouped totals over all the matches of a query.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;

use super::columns::IssueColumn;
use super::conditions::SearchConditions;
use super::coverage::{QueryCoverage, run_with_visibility_coverage};
use super::request::IssueQuery;
use super::search::IssueSearch;
use crate::redmine::RedmineClient;
use crate::redmine::csv_export::FieldSelection;
use crate::redmine::custom_fields::{self, CustomFieldFormat};
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{
    CLOSED_ON, CREATED_ON, DUE_DATE, ESTIMATE, PROJECT, SPENT, START_DATE, UPDATED_ON,
};
use crate::redmine::model::Issue;
use crate::services::custom_fields::LabelResolver;
use crate::services::visibility;
use crate::util::dates::{CalendarUnit, to_local_date};
use crate::util::error::{Error, Result, build_validation_error};
use crate::util::parallel::lock_mutex;
use crate::util::sort::IndirectSort;
use crate::util::text::normalize_text;

/// A group's name, with an ID only if another group has the same name.
pub type GroupKey = (String, Option<u64>);

/// The issue with the lowest ID for each grouping index and custom value. The value's label is resolved from it.
type SampleIssues = HashMap<(usize, String), Issue>;

pub struct IssueGrouping {
    pub column: IssueColumn,
    unit: Option<CalendarUnit>,
}

pub struct IssueGroup {
    /// One per grouping.
    pub keys: Vec<GroupKey>,
    pub issue_count: usize,
    pub estimated_hours: f64,
    /// `None` if the spent hours of an issue are hidden.
    pub spent_hours: Option<f64>,
    pub custom_field_sum: f64,
}

/// The values that one issue contributes to its group.
struct GroupMember {
    keys: Vec<GroupKey>,
    project_id: u64,
    estimated_hours: Option<f64>,
    spent_hours: Option<f64>,
    /// The value of the summed custom field, or an error if it is not a number.
    summand: Result<f64>,
}

impl IssueGrouping {
    /// Parses a column name, or a date column with a unit, such as `due_date:week`.
    pub fn resolve_grouping(redmine: RedmineClient, input: &str, project: Option<u64>) -> Result<Self> {
        let (name, suffix) = input.rsplit_once([':', '：']).unwrap_or((input, ""));
        let unit = match normalize_text(suffix).as_str() {
            "day" => CalendarUnit::Day,
            "week" => CalendarUnit::Week,
            "month" => CalendarUnit::Month,
            _ => return Ok(Self { column: IssueColumn::from_name(redmine, input, project)?, unit: None }),
        };
        let column = IssueColumn::from_name(redmine, name, project)?;
        let is_standard_date = [&START_DATE, &DUE_DATE, &CREATED_ON, &UPDATED_ON, &CLOSED_ON]
            .iter()
            .any(|field| column.is_field(field));
        if !is_standard_date && !may_have_format(redmine, &column, project, &[CustomFieldFormat::Date])? {
            return Err(build_validation_error(format!(
                "{} does not hold dates, so it cannot be grouped by {suffix}.",
                column.get_name()
            )));
        }
        Ok(Self { column, unit: Some(unit) })
    }

    fn compute_group_key(&self, issue: &Issue) -> GroupKey {
        let Some(unit) = self.unit else { return self.column.compute_group_key(issue) };
        let date = match self.column.get_value(issue) {
            FieldValue::Timestamp(time) => Some(to_local_date(time)),
            FieldValue::Text(text) => text.parse().ok(),
            other => other.as_date(),
        };
        (date.map_or("none".into(), |date| unit.format_period_label(date)), None)
    }
}

/// Returns whether `column` is a custom field whose format is unknown or one of `formats`.
fn may_have_format(
    redmine: RedmineClient,
    column: &IssueColumn,
    project: Option<u64>,
    formats: &[CustomFieldFormat],
) -> Result<bool> {
    let Some(field) = column.get_custom_field() else { return Ok(false) };
    let format = custom_fields::fetch_issue_field_definition(redmine, field.id, project, None)?.format;
    Ok(format == CustomFieldFormat::Unknown || formats.contains(&format))
}

/// Returns the groups in key order if a grouping has a calendar unit, and otherwise by descending issue count.
/// An issue contributes only its direct hours, so the hours of subtasks are not counted twice.
pub fn fetch_groups(
    redmine: RedmineClient,
    query: &IssueQuery,
    groupings: &[IssueGrouping],
    sum_column: Option<&IssueColumn>,
) -> Result<(Vec<IssueGroup>, QueryCoverage)> {
    let spent_column = IssueColumn::Standard(&SPENT);
    let columns: Vec<&IssueColumn> =
        groupings.iter().map(|grouping| &grouping.column).chain(sum_column).chain([&spent_column]).collect();
    // Totals are often reported to other users, so their visibility check must not use cached roles.
    run_with_visibility_coverage(redmine.bypass_cache(), query, &columns, || {
        let SearchConditions { search, coverage } = SearchConditions::new(redmine, query)?;
        let (members, samples) = scan_issues_for_grouping(redmine, &search, groupings, sum_column)?;
        let mut groups = aggregate_issues_into_groups(redmine, members)?;
        let mut label_resolver = LabelResolver::new(redmine);
        label_groups(&mut groups, groupings, samples, &mut label_resolver);
        groups.sort_indirectly_by(|a, b| a.keys.cmp(&b.keys));
        if groupings.iter().all(|grouping| grouping.unit.is_none()) {
            groups.sort_indirectly_by_key(|group| Reverse(group.issue_count));
        }
        Ok((groups, QueryCoverage { has_unresolved_labels: label_resolver.is_incomplete, ..coverage }))
    })
}

fn scan_issues_for_grouping(
    redmine: RedmineClient,
    search: &IssueSearch,
    groupings: &[IssueGrouping],
    sum_column: Option<&IssueColumn>,
) -> Result<(Vec<GroupMember>, SampleIssues)> {
    let numeric_formats = [CustomFieldFormat::Int, CustomFieldFormat::Float, CustomFieldFormat::List];
    if let Some(column) = sum_column
        && !may_have_format(redmine, column, search.project, &numeric_formats)?
    {
        return Err(build_non_numeric_error(column));
    }
    let mut selection = FieldSelection::from_fields(&[&PROJECT, &ESTIMATE, &SPENT]);
    for column in groupings.iter().map(|grouping| &grouping.column).chain(sum_column) {
        selection = column.build_field_selection(redmine, search.project)?.merge_selection(selection);
    }
    let samples = Mutex::new(SampleIssues::new());
    let members = search.scan_issues(redmine, selection, |issue| {
        let keys: Vec<GroupKey> =
            groupings.iter().map(|grouping| grouping.compute_group_key(&issue)).collect();
        record_sample(&mut lock_mutex(&samples), groupings, &keys, &issue);
        GroupMember {
            keys,
            project_id: issue.project.id,
            estimated_hours: issue.estimated_hours,
            spent_hours: issue.spent_hours,
            summand: sum_column.map_or(Ok(0.0), |column| parse_summand(column, &issue)),
        }
    })?;
    Ok((members, std::mem::take(&mut lock_mutex(&samples))))
}

fn record_sample(samples: &mut SampleIssues, groupings: &[IssueGrouping], keys: &[GroupKey], issue: &Issue) {
    for (index, grouping) in groupings.iter().enumerate() {
        if grouping.unit.is_some() || grouping.column.get_custom_field().is_none() {
            continue;
        }
        let sample_key = (index, keys[index].0.clone());
        if samples.get(&sample_key).is_none_or(|sample| issue.id < sample.id) {
            samples.insert(sample_key, Issue { description: String::new(), ..issue.clone() });
        }
    }
}

fn parse_summand(column: &IssueColumn, issue: &Issue) -> Result<f64> {
    match column.get_value(issue).as_text() {
        None | Some("") => Ok(0.0),
        Some(text) => text.trim().parse().map_err(|_| build_non_numeric_error(column)),
    }
}

fn build_non_numeric_error(column: &IssueColumn) -> Error {
    build_validation_error(format!(
        "`sum` is {}, but must be a custom field that holds numbers. Hours are always summed.",
        column.get_name()
    ))
}

fn aggregate_issues_into_groups(
    redmine: RedmineClient,
    members: Vec<GroupMember>,
) -> Result<Vec<IssueGroup>> {
    let mut groups: BTreeMap<Vec<GroupKey>, IssueGroup> = BTreeMap::new();
    for member in members {
        let group = groups.entry(member.keys.clone()).or_insert(IssueGroup {
            keys: member.keys,
            issue_count: 0,
            estimated_hours: 0.0,
            spent_hours: Some(0.0),
            custom_field_sum: 0.0,
        });
        group.issue_count += 1;
        group.estimated_hours += member.estimated_hours.unwrap_or(0.0);
        group.spent_hours = match member.spent_hours {
            Some(hours) if visibility::can_view_all_time_entries(redmine, member.project_id)? => {
                group.spent_hours.map(|total| total + hours)
            }
            _ => None,
        };
        group.custom_field_sum += member.summand?;
    }
    Ok(groups.into_values().collect())
}

/// Replaces custom values in the keys with their labels, and retains an ID only where names collide.
fn label_groups(
    groups: &mut [IssueGroup],
    groupings: &[IssueGrouping],
    mut samples: SampleIssues,
    label_resolver: &mut LabelResolver,
) {
    for (index, IssueGrouping { column, .. }) in groupings.iter().enumerate() {
        let mut labels_by_value: HashMap<String, String> = HashMap::new();
        for (name, id) in groups.iter_mut().map(|group| &mut group.keys[index]) {
            if let Some(mut sample) = samples.remove(&(index, name.clone())) {
                label_resolver
                    .resolve_issue_labels(&mut sample, |field_id| column.includes_custom_field(field_id));
                labels_by_value.insert(name.clone(), column.compute_group_key(&sample).0);
            }
            if let Some(label) = labels_by_value.get(name) {
                *id = name.parse().ok();
                *name = label.clone();
            }
        }
        remove_unambiguous_ids(groups, index);
    }
}

fn remove_unambiguous_ids(groups: &mut [IssueGroup], grouping_index: usize) {
    let mut ids_by_name: HashMap<String, HashSet<Option<u64>>> = HashMap::new();
    for (name, id) in groups.iter().map(|group| &group.keys[grouping_index]) {
        ids_by_name.entry(name.clone()).or_default().insert(*id);
    }
    for (name, id) in groups.iter_mut().map(|group| &mut group.keys[grouping_index]) {
        if ids_by_name[name].len() == 1 {
            *id = None;
        }
    }
}
