//! Projects and their versions.

use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;
use serde_json::Value;

use super::issues::issue_output::{CustomValueRow, build_custom_value_rows};
use super::users::MemberRow;
use crate::config::Markup;
use crate::redmine::RedmineClient;
use crate::redmine::custom_fields::{CustomFieldDefinition, CustomFieldFormat};
use crate::redmine::field_value::FieldValue;
use crate::redmine::model::{NamedRef, Project, Version};
use crate::redmine::name_resolution::{self, NameOrId};
use crate::redmine::projects::{STATUS_ACTIVE, STATUS_CLOSED};
use crate::redmine::versions::VersionChange;
use crate::services::resources::projects::{self, ProjectOverview, ProjectSearch};
use crate::services::resources::versions::{self, SavedVersion};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::FreeText;
use crate::tools::framework::arguments::{EnumArgument, arguments, choices};
use crate::tools::framework::limits::{OutputLimits, fit_limits_from_level};
use crate::tools::framework::output::{
    ToolOutput, build_list_output, get_byte_budget, get_count_if_truncated, take_first_items,
};
use crate::util::error::Result;
use crate::util::json::{is_false, to_json};
use crate::util::paging::PageParams;
use crate::util::text::truncate_with_ellipsis;

const MAX_LISTED_MEMBERS: usize = 10;
const MAX_LIST_ITEMS: usize = 100;

choices! {
    enum ProjectStatus { Active = "active" | "1" | "open", Closed = "closed" | "5", All = "all" }
    enum VersionStatus { Open = "open", Locked = "locked", Closed = "closed" }
    enum VersionField { DueDate = "due_date", Description = "description" }
}

arguments! {
    struct GetProjectsArguments {
        /// Part of a name or identifier
        query | name: Option<String>,
        /// Default active
        status: Option<ProjectStatus>,
        /// Only those that I am a member of
        mine: bool,
        ..page: PageParams,
    }

    struct GetProjectArguments {
        /// Id, identifier or name
        id | project_id: NameOrId,
        /// Shorten nothing
        whole: bool,
    }

    struct SaveVersionArguments {
        project_id: NameOrId,
        /// An existing name changes that version
        name: Option<FreeText>,
        /// The version to change or rename
        id | version_id: Option<NameOrId>,
        due_date | effective_date: Option<Date>,
        status: Option<VersionStatus>,
        description: Option<FreeText>,
        /// due_date or description
        clear: Vec<VersionField>,
    }
}

#[derive(Serialize)]
struct ProjectRow {
    id: u64,
    name: String,
    identifier: String,
    parent: Option<String>,
    status: &'static str,
}

#[derive(Serialize)]
struct ProjectListMetadata {
    #[serde(rename = "closed_left_out")]
    omitted_closed_count: Option<usize>,
    more: Option<&'static str>,
}

#[derive(Serialize)]
struct CustomFieldRow<'a> {
    #[serde(flatten)]
    reference: &'a NamedRef,
    format: Option<&'a CustomFieldFormat>,
    #[serde(skip_serializing_if = "is_false")]
    multiple: bool,
    required: Option<bool>,
    values: Vec<&'a str>,
    values_count: Option<usize>,
    unavailable: Vec<&'static str>,
}

#[derive(Serialize)]
struct ProjectOutput<'a> {
    id: u64,
    name: &'a str,
    identifier: &'a str,
    description: String,
    status: u8,
    is_public: bool,
    parent: Option<&'a NamedRef>,
    homepage: &'a str,
    default_version: Option<&'a NamedRef>,
    default_assignee: Option<&'a NamedRef>,
    custom_values: Vec<CustomValueRow<'a>>,
    created_on: Option<Timestamp>,
    updated_on: Option<Timestamp>,
    url: String,
    markup: Option<Markup>,
    members: Vec<MemberRow>,
    members_count: Option<usize>,
    #[serde(flatten)]
    lists: IndexMap<String, Value>,
    unavailable: Vec<&'static str>,
    more: ProjectContinuationHints,
}

#[derive(Serialize)]
struct ProjectContinuationHints {
    members: Option<&'static str>,
    shortened: Option<&'static str>,
}

/// A project's lists, each under its name, with `NAME_count` if it is truncated.
struct ProjectListsBuilder {
    max_items: usize,
    entries: IndexMap<String, Value>,
    unavailable_names: Vec<&'static str>,
    is_truncated: bool,
}

#[derive(Serialize)]
struct VersionRow<'a> {
    id: u64,
    name: &'a str,
    status: &'a str,
    due_date: Option<Date>,
}

#[derive(Serialize)]
struct VersionOutput<'a> {
    #[serde(flatten)]
    row: VersionRow<'a>,
    project: &'a NamedRef,
    description: &'a str,
    created: bool,
    unverified: Vec<String>,
    open_issues: Option<usize>,
    unavailable: Option<[&'static str; 1]>,
    url: String,
}

pub fn get_projects(
    ToolContext { redmine, call, .. }: ToolContext,
    args: &GetProjectsArguments,
) -> Result<ToolOutput> {
    let search = ProjectSearch {
        statuses: args.status.map(ProjectStatus::get_status_codes),
        search_term: args.query.as_deref(),
        requires_membership: args.mine,
        page: args.page,
    };
    let results = projects::search_projects(redmine, &search)?;
    let metadata = match results.omitted_closed_count {
        0 => ProjectListMetadata { omitted_closed_count: None, more: None },
        count => ProjectListMetadata { omitted_closed_count: Some(count), more: Some("status=all") },
    };
    Ok(build_list_output(call, args.page, results.projects.map_rows(ProjectRow::new), metadata))
}

impl ProjectStatus {
    fn get_status_codes(self) -> &'static [u8] {
        match self {
            Self::Active => &[STATUS_ACTIVE],
            Self::Closed => &[STATUS_CLOSED],
            Self::All => &[STATUS_ACTIVE, STATUS_CLOSED],
        }
    }
}

impl ProjectRow {
    fn new(project: Project) -> Self {
        Self {
            id: project.id,
            name: project.name,
            identifier: project.identifier,
            parent: project.parent.map(|parent| parent.name),
            status: if project.status == STATUS_CLOSED { "closed" } else { "active" },
        }
    }
}

pub fn get_project(
    ToolContext { redmine, settings, call, .. }: ToolContext,
    args: &GetProjectArguments,
) -> Result<ToolOutput> {
    let project_id = name_resolution::resolve_project_id(redmine, &args.id)?;
    let overview =
        projects::fetch_overview(redmine, settings, project_id, PageParams::from_limit(MAX_LISTED_MEMBERS))?;
    let max_bytes = if args.whole { None } else { get_byte_budget(call) };
    Ok(fit_limits_from_level(MAX_LIST_ITEMS, max_bytes, |limits| {
        ToolOutput::serialize_pruned(ProjectOutput::new(redmine, &overview, limits))
    }))
}

impl<'a> ProjectOutput<'a> {
    fn new(redmine: RedmineClient, overview: &'a ProjectOverview, limits: OutputLimits) -> Self {
        let project = &*overview.project;
        let mut lists = ProjectListsBuilder {
            max_items: limits.max_items,
            entries: IndexMap::new(),
            unavailable_names: vec![],
            is_truncated: false,
        };
        lists.add_list("trackers", project.trackers.as_ref());
        lists.add_list("statuses", overview.statuses.as_ref());
        lists.add_list("priorities", overview.priorities.as_ref());
        lists.add_list(
            "versions",
            overview.versions.as_ref().map(|versions| versions.iter().map(VersionRow::new)),
        );
        lists.add_list("categories", project.issue_categories.as_ref());
        lists.add_list("activities", project.time_entry_activities.as_ref());
        let custom_fields = overview.custom_fields.as_ref().map(|fields| {
            Vec::from_iter(fields.iter().map(|field| CustomFieldRow::new(field, limits.max_items)))
        });
        lists.is_truncated |= custom_fields.iter().flatten().any(|field| field.values_count.is_some());
        lists.add_list("custom_fields", custom_fields);
        lists.add_list(
            "modules",
            project.enabled_modules.as_ref().map(|modules| modules.iter().map(|module| &module.name)),
        );
        if overview.markup.is_none() {
            lists.unavailable_names.push("markup");
        }
        if overview.members.is_none() {
            lists.unavailable_names.push("members");
        }
        let members =
            overview.members.iter().flat_map(|members| take_first_items(&members.rows, limits.max_items));
        let members: Vec<MemberRow> = members.cloned().map(MemberRow::new).collect();
        let members_count = overview.members.as_ref().map(|members| members.total_count);
        let description = truncate_with_ellipsis(&project.description, limits.max_project_description_bytes);
        let custom_values = build_custom_value_rows(&project.custom_fields, limits);
        let is_truncated = lists.is_truncated
            || description != project.description
            || custom_values != build_custom_value_rows(&project.custom_fields, OutputLimits::UNLIMITED);
        Self {
            id: project.id,
            name: &project.name,
            identifier: &project.identifier,
            description,
            status: project.status,
            is_public: project.is_public,
            parent: project.parent.as_ref(),
            homepage: &project.homepage,
            default_version: project.default_version.as_ref(),
            default_assignee: project.default_assignee.as_ref(),
            custom_values,
            created_on: project.created_on,
            updated_on: project.updated_on,
            url: redmine.build_url(format_args!("/projects/{}", project.identifier)),
            more: ProjectContinuationHints {
                members: (members_count > Some(members.len())).then_some("get_project_members"),
                shortened: is_truncated.then_some("whole=true"),
            },
            markup: overview.markup,
            members,
            members_count,
            lists: lists.entries,
            unavailable: lists.unavailable_names,
        }
    }
}

impl<'a> CustomFieldRow<'a> {
    fn new((reference, definition): &'a (NamedRef, CustomFieldDefinition), max_count: usize) -> Self {
        let is_list = definition.format.is_list();
        let options = if is_list { definition.options.as_deref().unwrap_or_default() } else { &[] };
        let unavailable = match definition.format {
            CustomFieldFormat::Unknown => vec!["format"],
            _ if is_list && definition.options.is_none() => vec!["values"],
            _ => vec![],
        };
        Self {
            reference,
            format: Some(&definition.format).filter(|format| **format != CustomFieldFormat::Unknown),
            multiple: definition.is_multiple,
            required: definition.is_required,
            values: take_first_items(options, max_count).iter().map(|option| option.label.as_str()).collect(),
            values_count: get_count_if_truncated(options, max_count),
            unavailable,
        }
    }
}

impl ProjectListsBuilder {
    fn add_list(&mut self, name: &'static str, items: Option<impl IntoIterator<Item: Serialize>>) {
        let values = items.map(|items| items.into_iter().map(to_json).collect());
        self.add_json_list(name, values);
    }

    /// Not generic, so that the binary contains one copy of it.
    fn add_json_list(&mut self, name: &'static str, items: Option<Vec<Value>>) {
        let Some(items) = items else { return self.unavailable_names.push(name) };
        self.entries.insert(name.to_owned(), to_json(take_first_items(&items, self.max_items)));
        if let Some(count) = get_count_if_truncated(&items, self.max_items) {
            self.entries.insert(format!("{name}_count"), count.into());
            self.is_truncated = true;
        }
    }
}

impl<'a> VersionRow<'a> {
    fn new(version: &'a Version) -> Self {
        Self { id: version.id, name: &version.name, status: &version.status, due_date: version.due_date }
    }
}

pub fn save_version(
    ToolContext { redmine, .. }: ToolContext,
    args: &SaveVersionArguments,
) -> Result<ToolOutput> {
    let change = VersionChange {
        due_date: args.select_value_or_clear(VersionField::DueDate, args.due_date.map(FieldValue::from)),
        status: args.status.map(EnumArgument::as_str),
        description: args.select_value_or_clear(
            VersionField::Description,
            args.description.as_deref().map(FieldValue::from),
        ),
        name: args.name.as_ref().map(|name| name.trim().to_owned()),
    };
    let project_id = name_resolution::resolve_project_id(redmine, &args.project_id)?;
    let SavedVersion { version, is_new, unverified_fields, open_issue_count } =
        versions::save_version(redmine, project_id, args.id.as_ref(), change)?;
    Ok(ToolOutput::serialize_pruned(VersionOutput {
        row: VersionRow::new(&version),
        project: &version.project,
        description: &version.description,
        created: is_new,
        unverified: unverified_fields,
        open_issues: open_issue_count,
        unavailable: open_issue_count.is_none().then_some(["open_issues"]),
        url: redmine.build_url(format_args!("/versions/{}", version.id)),
    }))
}

impl SaveVersionArguments {
    /// An explicit `value` takes precedence over `clear`.
    fn select_value_or_clear(&self, field: VersionField, value: Option<FieldValue>) -> Option<FieldValue> {
        if value.is_none() && self.clear.contains(&field) { Some(FieldValue::Empty) } else { value }
    }
}
