//! Every tool, declared once. A doc comment is the description for models and for `--help`, so keep it short.

use super::framework::arguments::Arguments;
use super::framework::tool::{Tool, ToolEffect, Toolset};
use crate::redmine::ToolHints;

macro_rules! tools {
    ($($(#[doc = $doc:literal])+ $toolset:ident $effect:ident $run_method:ident $family:ident::$name:ident($arguments:ident);)*) => {
        pub static TOOLS: &[Tool] = &[$(Tool {
            name: stringify!($name),
            toolset: Toolset::$toolset,
            effect: ToolEffect::$effect,
            description: concat!($($doc),+).trim_ascii(),
            list_parameters: super::$family::$arguments::list_parameters,
            prepare_call: |raw_arguments, parse_context| {
                let arguments = super::$family::$arguments::from_json(raw_arguments, parse_context)?;
                Ok(Box::new(move |runner| runner.$run_method(&|context| super::$family::$name(context, &arguments))))
            },
        }),*];
    };
}

tools! {
    /// List projects.
    Core Reads run_redmine_tool projects::get_projects(GetProjectsArguments);
    /// One project, with its members and all that a new issue can hold: trackers, statuses,
    /// priorities, versions, categories, activities and custom fields.
    Core Reads run_redmine_tool projects::get_project(GetProjectArguments);
    /// Find or count issues. A filter takes ids or names, several with commas, none, or !value.
    /// A range is DATE, A..B, A.., ..B, this_week, last_week, this_month or last_month.
    Core Reads run_redmine_tool issues::search_issues(SearchIssuesArguments);
    /// One issue, with its relations, subtasks, files, allowed statuses, and newest notes and changes.
    Core Reads run_redmine_tool issues::get_issue(GetIssueArguments);
    /// Create an issue, with linked subtasks if given. Names work for ids.
    /// Fails if Redmine drops any part.
    Core Adds run_redmine_tool issues::create_issue(CreateIssueArguments);
    /// Change or comment on one issue or many. Names work for ids.
    /// Fails if Redmine drops any part. Lists the other issues that Redmine rescheduled.
    Core Changes run_redmine_tool issues::update_issue(UpdateIssueArguments);
    /// List people. A non-admin sees the members of their projects.
    Core Reads run_redmine_tool users::get_users(GetUsersArguments);
    /// List a project's members with their roles.
    Core Reads run_redmine_tool users::get_project_members(GetProjectMembersArguments);
    /// Are we late, and why: progress, forecast, critical path, milestones, and overdue work, over
    /// every issue of a project and its subprojects. Days are working days.
    Core Analyzes run_redmine_tool planning::get_schedule(GetScheduleArguments);
    /// Read an attachment: an image as an image, text as text. Or save it.
    Core Downloads run_redmine_tool attachments::get_attachment(GetAttachmentArguments);

    /// Who is overloaded: each person's remaining hours by week against capacity, the most loaded first.
    Plan Analyzes run_redmine_tool planning::get_workload(GetWorkloadArguments);
    /// Earned value in hours (BAC, PV, EV, AC, SPI, CPI, EAC), from Lychee EVM or computed.
    Plan Analyzes run_redmine_tool planning::get_evm(GetEvmArguments);
    /// Burn-down, bugs found and fixed, sprint velocity, time in status, and p50/p85/p95 finish dates from the real pace.
    Plan Analyzes run_redmine_tool planning::get_trend(GetTrendArguments);
    /// Which project is in trouble: a row a project, the worst first, and what slipped since a baseline.
    Plan Analyzes run_redmine_tool planning::get_portfolio(GetPortfolioArguments);
    /// Write the weekly report as one HTML file with charts, fit to send on.
    Plan Adds run_redmine_tool planning::save_report(SaveReportArguments);
    /// Create or update issues from a CSV or tab-separated work breakdown, with subtasks and predecessors.
    /// Safe to repeat; deletes nothing.
    Plan Changes run_redmine_tool planning::import_issues(ImportIssuesArguments);
    /// Fix overload and lateness: new dates from remaining effort, links, holidays and each person's time.
    Plan Changes run_redmine_tool planning::schedule_issues(ScheduleIssuesArguments);
    /// Link two issues, change the link's delay, or remove it. Lists the issues that Redmine rescheduled.
    Plan Changes run_redmine_tool issues::link_issues(LinkIssuesArguments);
    /// Create or change a version (a release, or a Lychee sprint).
    Plan Changes run_redmine_tool projects::save_version(SaveVersionArguments);

    /// List logged time, total it over every match, or find who has not filled in their hours.
    Time Analyzes run_redmine_tool time_entries::get_time_entries(GetTimeEntriesArguments);
    /// Log time on an issue or a project, one entry or many. Or correct or delete an entry.
    Time Changes run_redmine_tool time_entries::log_time(LogTimeArguments);

    /// Full-text search of wiki pages, issues, news, documents and messages.
    Wiki Reads run_redmine_tool wiki::search(SearchArguments);
    /// Read a wiki page, or without a title the index. offset reads on in either.
    Wiki Reads run_redmine_tool wiki::get_wiki_page(GetWikiPageArguments);
    /// Create or change a wiki page. Prefer edits to retyping the text.
    Wiki Changes run_redmine_tool wiki::write_wiki_page(WriteWikiPageArguments);

    /// Read data of Lychee Redmine's plugins.
    Lychee Reads run_redmine_tool lychee::get_lychee_data(GetLycheeDataArguments);
    /// GET any .json path of this Redmine, for plugins. Unchecked: Redmine ignores filters it does not know.
    Raw Reads run_redmine_tool raw::redmine_get(RedmineGetArguments);

    /// Write a Memory Bank document: whole, or by append, edits or JSON Patch.
    Memory Changes run_filesystem_tool memory_bank::write_document(WriteDocumentArguments);
    /// Read a Memory Bank document. An answer marked partial is not the whole.
    Memory Reads run_filesystem_tool memory_bank::read_document(ReadDocumentArguments);
    /// Find Memory Bank documents by a question or tags, the best first. It knows no synonyms: try other words too.
    /// branch="*" searches every branch. With no criteria, list them all.
    Memory Reads run_filesystem_tool memory_bank::search_documents_by_tags(SearchDocumentsArguments);
    /// Start here: the Memory Bank's names and titles, the branch's core files, and its Redmine issue.
    Memory Reads run_filesystem_tool memory_bank::read_context(ReadContextArguments);
    /// Rename a Memory Bank document, or move it to another branch or to global. It never overwrites.
    Memory Changes run_filesystem_tool memory_bank::move_document(MoveDocumentArguments);
    /// Delete a Memory Bank document.
    Memory Changes run_filesystem_tool memory_bank::delete_document(DeleteDocumentArguments);

    /// Create or change a Lychee milestone.
    LycheeWrite Changes run_redmine_tool lychee::save_milestone(SaveMilestoneArguments);
    /// Save the project's present schedule as a Lychee baseline.
    LycheeWrite Adds run_redmine_tool lychee::create_baseline(CreateBaselineArguments);
    /// Import people's actual working hours into Lychee.
    LycheeWrite Changes run_redmine_tool lychee::import_working_hours(ImportWorkingHoursArguments);
    /// POST, PUT, PATCH or DELETE any .json path of this Redmine. Nothing is read back.
    RawWrite Changes run_redmine_tool raw::redmine_write(RedmineWriteArguments);

    /// write_document in the branch scope.
    MemoryScoped Changes run_filesystem_tool memory_bank::write_branch_memory_bank(WriteBranchDocumentArguments);
    /// read_document in the branch scope.
    MemoryScoped Reads run_filesystem_tool memory_bank::read_branch_memory_bank(ReadBranchDocumentArguments);
    /// write_document in the global scope.
    MemoryScoped Changes run_filesystem_tool memory_bank::write_global_memory_bank(CommonWriteArguments);
    /// read_document in the global scope.
    MemoryScoped Reads run_filesystem_tool memory_bank::read_global_memory_bank(CommonReadArguments);
}

pub static TOOL_HINTS: ToolHints = ToolHints {
    issue: "get_issue",
    newest_issues: "search_issues (author_id=me, sort=id:desc)",
    project: "get_project",
    time_entries: "get_time_entries",
    wiki_page: "get_wiki_page",
    lychee: "get_lychee_data",
    raw: "redmine_get",
};

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value, json};

    use super::*;
    use crate::tools::framework::parameter::ParseContext;
    use crate::util::call_context::Interface;
    use crate::util::dates::Clock;

    const PARSE_CONTEXT: ParseContext =
        ParseContext { clock: Clock { pinned_today: None }, interface: Interface::Mcp };

    fn generate_random_value(rng: &mut fastrand::Rng, depth: u8) -> Value {
        const STRING_FRAGMENTS: [&str; 28] = [
            "",
            "#",
            "-",
            "+",
            "1",
            "9999",
            "99999999999999999999",
            "d",
            "w",
            "..",
            ":",
            "h",
            "年",
            "１",
            "!",
            "none",
            ",",
            "[",
            "{",
            "\"",
            "T",
            "2031-03-07",
            "9999-12-31",
            "today",
            "last_week",
            "\u{0}",
            "ﾞ",
            "1e999",
        ];
        match rng.u8(..if depth == 0 { 4 } else { 6 }) {
            0 => serde_json::from_str(
                rng.choice(["null", "true", "-1", "0", "1.5", "1e400", "18446744073709551616"]).unwrap(),
            )
            .unwrap(),
            1..4 => {
                (0..rng.usize(..5)).map(|_| rng.choice(STRING_FRAGMENTS).unwrap()).collect::<String>().into()
            }
            4 => (0..rng.usize(..3)).map(|_| generate_random_value(rng, depth - 1)).collect(),
            _ => ["id", "find", "subject", "issue_id"]
                .iter()
                .take(rng.usize(..4))
                .map(|key| (*key, generate_random_value(rng, depth - 1)))
                .collect(),
        }
    }

    #[test]
    fn parse_arguments_does_not_panic_on_random_input() {
        let mut rng = fastrand::Rng::with_seed(5);
        let rounds = std::env::var("FUZZ_ROUNDS").map_or(600, |rounds| rounds.parse().unwrap());
        let mut accepted_count = 0;
        let mut rejected_count = 0;
        for tool in TOOLS {
            let parameters = (tool.list_parameters)();
            for _ in 0..rounds {
                let mut arguments: Map<_, _> = parameters
                    .iter()
                    .filter(|parameter| parameter.is_required)
                    .map(|parameter| (parameter.name.into(), json!("1")))
                    .collect();
                arguments
                    .insert(rng.choice(&parameters).unwrap().name.into(), generate_random_value(&mut rng, 2));
                match (tool.prepare_call)(&arguments, PARSE_CONTEXT) {
                    Ok(_) => accepted_count += 1,
                    Err(error) if error.code == 400 => rejected_count += 1,
                    Err(error) => panic!("{}", error.message),
                }
            }
        }
        assert_eq!(accepted_count + rejected_count, TOOLS.len() * rounds);
        assert!(accepted_count > rounds && rejected_count > rounds);
    }
}
