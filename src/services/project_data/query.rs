//! Describes the data that an analysis needs.

use jiff::civil::Date;

use super::analysis_dates::AnalysisDates;
use super::task_filter::TaskFilterInput;
use crate::redmine::csv_export::FieldSelection;
use crate::redmine::fields::{ASSIGNEE, IssueField, PARENT, PROJECT, SUBJECT, TRACKER, VERSION};
use crate::redmine::model::NamedRef;
use crate::services::query::IssueSearch;

pub struct ProjectQuery<'a> {
    pub projects: ProjectSelection<'a>,
    pub issue_filter: IssueFilter<'a>,
    /// The fields to load in addition to `get_planning_fields`.
    pub fields: FieldSelection,
    /// The custom field that fills `Task::points`.
    pub points_field_id: Option<u64>,
    pub datasets: Vec<Dataset>,
    /// Resolved for each project before its history is loaded. It does not reduce the issues that are loaded.
    pub task_filter: Option<&'a TaskFilterInput>,
    pub dates: AnalysisDates,
    /// The first and last date that the history covers. `None` loads no history and reconstructs no plan.
    pub history_range: Option<(Date, Date)>,
}

/// Each project includes its subprojects.
#[derive(Clone, Copy)]
pub enum ProjectSelection<'a> {
    /// Every visible project, as one plan.
    All,
    Single(u64),
    /// One plan for each project, from one shared scan. A project that cannot be read does not fail the others.
    Multiple(&'a [NamedRef]),
}

#[derive(Clone, Copy)]
pub enum IssueFilter<'a> {
    All,
    /// The open issues that `search` matches and that have work of their own. Issues that are fully scheduled after
    /// `period_end` may be omitted.
    Open {
        search: &'a IssueSearch,
        period_end: Date,
    },
}

/// Data that is loaded only on request.
#[derive(Clone, Copy, PartialEq)]
pub enum Dataset {
    /// The `precedes` and `blocks` relations, and the issues of other projects that the plan depends on.
    Dependencies,
    /// The dated versions, as milestones.
    Versions,
    /// The project's own record, and its Lychee milestones.
    ProjectDetails,
    /// The holidays. Without it, the calendar has only the working weekdays.
    Holidays,
    /// Group members, user schedules and locked accounts, for the assignees of open issues.
    Team,
    /// The time entries after `logged_after`, or all of them for `None`.
    ActualCosts {
        logged_after: Option<Date>,
    },
    /// The total of the time entries without an issue, up to `dates.today`.
    HoursWithoutIssue,
    PrivateIssueIds,
}

impl<'a> ProjectQuery<'a> {
    /// Selects all issues with the planning fields, and the history that `dates` requires.
    pub fn new(projects: ProjectSelection<'a>, dates: AnalysisDates) -> Self {
        Self {
            projects,
            issue_filter: IssueFilter::All,
            fields: FieldSelection::default(),
            points_field_id: None,
            datasets: vec![],
            task_filter: None,
            dates,
            history_range: dates.get_history_range(),
        }
    }

    /// Adds the fields and datasets that a forecast needs.
    pub fn with_forecast_data(self) -> Self {
        self.with_fields(&[&PROJECT, &TRACKER, &SUBJECT, &PARENT, &VERSION, &ASSIGNEE]).with_datasets(&[
            Dataset::Dependencies,
            Dataset::Versions,
            Dataset::ProjectDetails,
            Dataset::Holidays,
            Dataset::Team,
        ])
    }

    pub fn with_fields(mut self, fields: &[&'static IssueField]) -> Self {
        self.fields = self.fields.merge_selection(FieldSelection::from_fields(fields));
        self
    }

    pub fn with_datasets(mut self, datasets: &[Dataset]) -> Self {
        self.datasets.extend(datasets);
        self
    }

    pub fn with_task_filter(self, task_filter: &'a TaskFilterInput) -> Self {
        Self { task_filter: Some(task_filter), ..self }
    }

    pub(super) fn has_dataset(&self, dataset: Dataset) -> bool {
        self.datasets.contains(&dataset)
    }
}

impl ProjectSelection<'_> {
    /// The root project of each plan. `None` stands for all projects.
    pub(super) fn list_root_ids(self) -> Vec<Option<u64>> {
        match self {
            Self::All => vec![None],
            Self::Single(id) => vec![Some(id)],
            Self::Multiple(projects) => projects.iter().map(|project| Some(project.id)).collect(),
        }
    }
}
