//! The `link_issues` tool.

use serde::Serialize;

use super::side_effects::{DryRunMetadata, SideEffectsOutput};
use crate::redmine::model::Relation;
use crate::redmine::relations::CanonicalRelation;
use crate::services::change_set::ExecutionMode;
use crate::services::change_set::relations::{self, AddRelationResult};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::DayCount;
use crate::tools::framework::arguments::{EnumArgument, arguments, choices};
use crate::tools::framework::limits::fit_limits_to_budget;
use crate::tools::framework::output::{ToolOutput, get_byte_budget};
use crate::util::error::{ErrorCategory, Result, build_usage_error};
use crate::util::json::is_false;

choices! {
    enum LinkType {
        Relates = "relates",
        Precedes = "precedes",
        Follows = "follows",
        Blocks = "blocks",
        Blocked = "blocked" | "blocked_by",
        Duplicates = "duplicates",
        Duplicated = "duplicated" | "duplicated_by",
        CopiedTo = "copied_to",
        CopiedFrom = "copied_from",
    }
}

arguments! {
    struct LinkIssuesArguments {
        issue_id | id: u64,
        r#type | relation_type: LinkType,
        to_id | issue_to_id: u64,
        /// Working days between, for precedes and follows
        delay: Option<DayCount>,
        remove: bool,
        ..mode: ExecutionMode,
    }
}

#[derive(Serialize)]
struct RelationOutput<'a> {
    #[serde(flatten)]
    relation: &'a Relation,
    #[serde(skip_serializing_if = "is_false")]
    removed: bool,
    #[serde(skip_serializing_if = "is_false")]
    already_linked: bool,
    #[serde(flatten)]
    side_effects: SideEffectsOutput,
}

#[derive(Serialize)]
struct RelationPreview<'a> {
    #[serde(flatten)]
    dry_run: DryRunMetadata,
    adds: Option<NewRelationRow>,
    removes: Option<&'a Relation>,
}

#[derive(Serialize)]
struct NewRelationRow {
    issue_id: u64,
    issue_to_id: u64,
    relation_type: &'static str,
    delay: Option<i32>,
}

impl<'a> RelationOutput<'a> {
    fn new(relation: &'a Relation) -> Self {
        Self { relation, removed: false, already_linked: false, side_effects: SideEffectsOutput::default() }
    }
}

pub fn link_issues(context: ToolContext, args: &LinkIssuesArguments) -> Result<ToolOutput> {
    let relation = CanonicalRelation::new(args.issue_id, args.r#type.as_str(), args.to_id);
    let delay = args.delay.as_ref().map(|days| days.0);
    if let Some(delay) = delay
        && delay != 0
        && !relation.can_reschedule_issues()
    {
        return Err(build_usage_error(format!(
            "`delay` is {delay} and `type` is {}, but Redmine stores a delay only on precedes and follows.",
            args.r#type.as_str()
        )));
    }
    if args.remove {
        return remove_relation(context, args, &relation);
    }
    Ok(match relations::add_relation(context.redmine, context.settings, &relation, delay, args.mode)? {
        AddRelationResult::Preview { replaced_relation, affected_ids } => {
            ToolOutput::serialize_pruned(RelationPreview {
                dry_run: DryRunMetadata::new(&affected_ids),
                adds: Some(NewRelationRow {
                    issue_id: relation.source_id,
                    issue_to_id: relation.target_id,
                    relation_type: relation.relation_type,
                    delay,
                }),
                removes: replaced_relation.as_ref(),
            })
        }
        AddRelationResult::AlreadyExists(existing) => ToolOutput::serialize_pruned(RelationOutput {
            already_linked: true,
            ..RelationOutput::new(&existing)
        }),
        AddRelationResult::Created(created, side_effects) => {
            fit_limits_to_budget(get_byte_budget(context.call), |limits| {
                ToolOutput::serialize_pruned(RelationOutput {
                    side_effects: SideEffectsOutput::new(&side_effects, limits),
                    ..RelationOutput::new(&created)
                })
            })
        }
    })
}

fn remove_relation(
    context: ToolContext,
    args: &LinkIssuesArguments,
    relation: &CanonicalRelation,
) -> Result<ToolOutput> {
    let Some(removed) = relations::remove_relation(context.redmine, relation, args.mode)? else {
        return Err(ErrorCategory::NotFound.build_error(format!(
            "#{} has no such link to #{}: `type` is {}.",
            args.issue_id,
            args.to_id,
            args.r#type.as_str()
        )));
    };
    Ok(match args.mode {
        ExecutionMode::Preview => ToolOutput::serialize_pruned(RelationPreview {
            dry_run: DryRunMetadata::new(&[]),
            adds: None,
            removes: Some(&removed),
        }),
        ExecutionMode::Write => {
            ToolOutput::serialize_pruned(RelationOutput { removed: true, ..RelationOutput::new(&removed) })
        }
    })
}
