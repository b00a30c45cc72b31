//! Prompts, and completion of project names.

use serde_json::{Value, json};

use super::frames::{INTERNAL_ERROR, JsonRpcError, JsonRpcParams};
use super::resources::is_known_uri_template;
use crate::redmine::projects;
use crate::tools::ToolDispatcher;
use crate::util::call_context::CallContext;
use crate::util::text::{normalize_text, truncate_with_ellipsis};

const MAX_COMPLETION_VALUES: usize = 100;
const PROJECT_ARGUMENT: PromptArgument =
    PromptArgument { name: "project", description: "The project's name or identifier", default_value: None };

struct PromptArgument {
    name: &'static str,
    description: &'static str,
    /// `None` if the argument is required.
    default_value: Option<&'static str>,
}

struct Prompt {
    name: &'static str,
    description: &'static str,
    arguments: &'static [PromptArgument],
    /// The prompt is listed only if these tools are enabled.
    required_tools: &'static [&'static str],
    /// `{name}` is replaced by the argument of that name.
    template: &'static str,
}

const PROMPTS: &[Prompt] = &[
    Prompt {
        name: "status_report",
        description: "Write a project's status report",
        arguments: &[
            PROJECT_ARGUMENT,
            PromptArgument {
                name: "since",
                description: "The report's first day; default -7d",
                default_value: Some("-7d"),
            },
        ],
        required_tools: &["get_schedule", "search_issues"],
        template: "Write a status report on the project {project}. Call get_schedule with baseline={since}, and \
               search_issues with changes_since={since}. Lead with the forecast against the plan, and how far the plan itself \
               has slipped. Then give the milestones at risk, what was \
               finished, what is late on the critical path and who has it, and the decisions needed. Cite issue numbers, \
               and say what was unavailable.",
    },
    Prompt {
        name: "standup",
        description: "Prepare a stand-up: done, next and blocked",
        arguments: &[
            PromptArgument {
                name: "project",
                description: "The project; default all",
                default_value: Some("any"),
            },
            PromptArgument {
                name: "user",
                description: "A person, several with commas, or a group; default me",
                default_value: Some("me"),
            },
            PromptArgument {
                name: "since",
                description: "Default yesterday",
                default_value: Some("yesterday"),
            },
        ],
        required_tools: &["search_issues"],
        template: "Prepare a stand-up for {user} (project: {project}). A group or the whole team stands for its members, whom \
               get_project_members lists. Call search_issues with all of them as assigned_to_id twice: with \
               changes_since={since}, and for open issues with sort=due_date. Give each person three short lists with issue \
               numbers: done, next, and overdue or blocked.",
    },
    Prompt {
        name: "sprint_review",
        description: "Review a sprint: committed, completed and carried over",
        arguments: &[
            PROJECT_ARGUMENT,
            PromptArgument {
                name: "sprint",
                description: "The version; default the last that ended",
                default_value: Some("the last that ended"),
            },
        ],
        required_tools: &["get_trend", "search_issues"],
        template: "Review a sprint ({sprint}) of the project {project}. Call get_trend with view=velocity. For that sprint's \
               version_id and dates, call it with view=series and unit=daily, and with view=time_in_status. Call search_issues \
               with changes_since its start to name what was finished, reopened and carried over. Compare it with the sprints \
               before, and propose how much to commit to next.",
    },
    Prompt {
        name: "month_end",
        description: "Close a month: hours, earned value and what slipped",
        arguments: &[
            PROJECT_ARGUMENT,
            PromptArgument {
                name: "month",
                description: "A range; default last_month",
                default_value: Some("last_month"),
            },
        ],
        required_tools: &["get_time_entries", "get_evm", "get_schedule"],
        template: "Close the month {month} for the project {project}. Call get_time_entries for it with group_by=user,activity. \
               Call get_evm with today as the month's last day, and get_schedule with that today and the day before the month \
               as baseline. Give the hours by person and activity, SPI and CPI, what was finished, added and dropped, and how \
               far the plan slipped. Say what was unavailable.",
    },
    Prompt {
        name: "triage",
        description: "Triage a project's unassigned issues",
        arguments: &[PROJECT_ARGUMENT],
        required_tools: &["get_project", "search_issues"],
        template: "Triage the project {project}. Call get_project, and search_issues with assigned_to_id=none. For each issue \
               propose a tracker, priority, version and assignee, and name likely duplicates. Show a table, and change \
               nothing until I agree.",
    },
    Prompt {
        name: "plan_feature",
        description: "Break a feature into linked, estimated subtasks",
        arguments: &[
            PROJECT_ARGUMENT,
            PromptArgument { name: "feature", description: "What is to be built", default_value: None },
        ],
        required_tools: &["get_project", "create_issue"],
        template: "Plan the feature {feature} in the project {project}. Call get_project for its people and versions. Propose \
               subtasks with estimates, dates, assignees and their order. Once I agree, create them all in one \
               create_issue call, with `children` and `after`.",
    },
];

impl Prompt {
    fn build_definition(&self) -> Value {
        let arguments: Value = self.arguments.iter().map(PromptArgument::build_definition).collect();
        json!({"name": self.name, "description": self.description, "arguments": arguments})
    }

    /// Substitutes in one pass, so that braces in an argument's value are not expanded.
    fn render_template(&self, values: &JsonRpcParams) -> Result<String, JsonRpcError> {
        let mut text = String::new();
        for (index, segment) in self.template.split(['{', '}']).enumerate() {
            let is_placeholder = index % 2 == 1;
            match self.arguments.iter().find(|argument| argument.name == segment) {
                Some(argument) if is_placeholder => text += &argument.resolve_value_or_default(values)?,
                _ => text += segment,
            }
        }
        Ok(text)
    }
}

impl PromptArgument {
    fn build_definition(&self) -> Value {
        json!({"name": self.name, "description": self.description, "required": self.default_value.is_none()})
    }

    fn resolve_value_or_default(&self, values: &JsonRpcParams) -> Result<String, JsonRpcError> {
        match (values.get(self.name), self.default_value) {
            (Some(value), _) if !value.is_null() && value != "" => Ok(value.to_string()),
            (_, Some(default_value)) => Ok(default_value.to_owned()),
            (_, None) => {
                Err(JsonRpcError::build_invalid_params(format!("The argument `{}` is required.", self.name)))
            }
        }
    }
}

fn iter_enabled_prompts(dispatcher: &ToolDispatcher) -> impl Iterator<Item = &'static Prompt> {
    PROMPTS
        .iter()
        .filter(|prompt| prompt.required_tools.iter().all(|name| dispatcher.find_tool(name).is_ok()))
}

fn find_prompt(dispatcher: &ToolDispatcher, name: &str) -> Option<&'static Prompt> {
    iter_enabled_prompts(dispatcher).find(|prompt| prompt.name == name)
}

pub fn list_prompts(dispatcher: &ToolDispatcher) -> Value {
    json!({"prompts": iter_enabled_prompts(dispatcher).map(Prompt::build_definition).collect::<Value>()})
}

pub fn render_prompt(
    dispatcher: &ToolDispatcher,
    name: &str,
    values: &JsonRpcParams,
) -> Result<Value, JsonRpcError> {
    let prompt = find_prompt(dispatcher, name).ok_or_else(|| {
        JsonRpcError::build_invalid_params(format!(
            "Unknown prompt \"{}\".",
            truncate_with_ellipsis(name, 80)
        ))
    })?;
    let message =
        json!({"role": "user", "content": {"type": "text", "text": prompt.render_template(values)?}});
    Ok(json!({"description": prompt.description, "messages": [message]}))
}

pub fn fetch_argument_completions(
    dispatcher: &ToolDispatcher,
    params: &JsonRpcParams,
    call: &CallContext,
) -> Result<Value, JsonRpcError> {
    let reference = params.get("ref").unwrap_or(&Value::Null);
    let argument = params.get("argument").unwrap_or(&Value::Null);
    let is_prompt = reference["name"].as_str().is_some_and(|name| find_prompt(dispatcher, name).is_some());
    let is_template = reference["uri"].as_str().is_some_and(is_known_uri_template);
    if !(is_prompt || is_template) || !argument["name"].is_string() {
        return Err(JsonRpcError::build_invalid_params(
            "`ref` must name a prompt or a template, and `argument` one of its arguments.",
        ));
    }
    let mut values = Vec::new();
    if argument["name"] == PROJECT_ARGUMENT.name
        && let Some(client) = &dispatcher.client
    {
        let search_term = normalize_text(argument["value"].as_str().unwrap_or_default());
        let projects = client
            .run_with_key_check(call, projects::fetch_all_projects)
            .map_err(|error| JsonRpcError::new(INTERNAL_ERROR, error.into_message()))?;
        for project in projects.iter() {
            if normalize_text(&project.name).contains(&search_term)
                || project.identifier.contains(&search_term)
            {
                // An identifier is unique and valid in a URI.
                values.push(project.identifier.clone());
            }
        }
    }
    let total_count = values.len();
    values.truncate(MAX_COMPLETION_VALUES);
    let has_more = total_count > MAX_COMPLETION_VALUES;
    Ok(json!({"completion": {"values": values, "total": total_count, "hasMore": has_more}}))
}
