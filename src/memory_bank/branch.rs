//! Git branch names and the current branch, read from the `.git` directory without running git.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::util::error::{Error, Result, build_validation_error};
use crate::util::text::truncate_with_ellipsis;

const ISSUE_PREFIXES: [&str; 12] =
    ["issue", "issues", "ticket", "redmine", "refs", "id", "task", "bug", "bugfix", "fix", "feat", "feature"];
/// A number after one of these components is a version or a sprint, not an issue ID.
const RELEASE_COMPONENTS: [&str; 3] = ["release", "releases", "sprint"];
const MAX_ID_DIGITS: usize = 7;

/// Validates `branch` and replaces each `/` with `-`, so `a/b-c` and `a-b/c` share a directory.
pub fn validate_and_flatten_branch_name(branch: &str) -> Result<String> {
    // The rules of `git check-ref-format`, which also prevent path traversal.
    let is_invalid = branch.split('/').any(is_invalid_component)
        || branch.contains(|c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c))
        || branch.contains("..")
        || branch.contains("@{")
        || branch.ends_with('.');
    if is_invalid {
        return Err(build_validation_error(format!(
            "\"{}\" is not a valid git branch name.",
            truncate_with_ellipsis(branch, 80)
        )));
    }
    Ok(flatten_branch_name(branch))
}

fn is_invalid_component(component: &str) -> bool {
    component.is_empty() || component.starts_with('.') || component.ends_with(".lock")
}

pub fn flatten_branch_name(branch: &str) -> String {
    branch.replace('/', "-")
}

/// Returns the current branch of the work tree that contains `directory`, which is absolute and need not exist.
pub fn detect_current_branch(directory: &Path) -> Result<String> {
    let git_directory = find_git_directory(directory)
        .ok_or_else(|| build_detection_error("the docs directory is not in a git repository"))?;
    let head = fs::read_to_string(git_directory.join("HEAD"))
        .map_err(|error| build_detection_error(&format!("git's HEAD cannot be read ({error})")))?;
    match head.trim().strip_prefix("ref: refs/heads/") {
        Some(".invalid") => Err(build_detection_error("the repository uses the reftable format")),
        Some(branch) => Ok(branch.to_owned()),
        None => Err(build_detection_error("HEAD is detached")),
    }
}

fn build_detection_error(reason: &str) -> Error {
    build_validation_error(format!("The branch cannot be detected: {reason}. Give `branch`."))
}

fn find_git_directory(directory: &Path) -> Option<PathBuf> {
    let git_path = directory.ancestors().map(|ancestor| ancestor.join(".git")).find(|path| path.exists())?;
    // In a worktree or submodule, `.git` is a file that contains the path of the git directory.
    match fs::read_to_string(&git_path).unwrap_or_default().strip_prefix("gitdir:") {
        Some(target) => Some(git_path.with_file_name("").join(target.trim())),
        None => Some(git_path),
    }
}

/// Lists the local branches of the repository that contains `directory`.
/// The current branch is included even if it has no commit yet.
pub fn list_local_branches(directory: &Path) -> BTreeSet<String> {
    let Some(git_directory) = find_git_directory(directory) else { return BTreeSet::new() };
    let common_directory =
        git_directory.join(fs::read_to_string(git_directory.join("commondir")).unwrap_or_default().trim());
    let packed_refs = fs::read_to_string(common_directory.join("packed-refs")).unwrap_or_default();
    let mut branches: BTreeSet<String> =
        packed_refs.lines().filter_map(|line| Some(line.split_once(" refs/heads/")?.1.to_owned())).collect();
    branches.extend(detect_current_branch(directory));

    let heads_directory = common_directory.join("refs/heads");
    let mut prefixes = vec![String::new()];
    while let Some(prefix) = prefixes.pop() {
        for child in fs::read_dir(heads_directory.join(&prefix)).into_iter().flatten().flatten() {
            let name = [&prefix, &*child.file_name().to_string_lossy()].concat();
            if child.file_type().is_ok_and(|kind| kind.is_dir()) {
                prefixes.push(name + "/");
            } else {
                branches.insert(name);
            }
        }
    }
    branches
}

/// Returns the 42 of `feature/42-login`, `issue-42` or `fix/#42`. Versions and dates are ignored.
pub fn parse_issue_id(branch: &str) -> Option<u64> {
    branch
        .split('/')
        .take_while(|component| !RELEASE_COMPONENTS.contains(component))
        .find_map(parse_component_issue_id)
}

fn parse_component_issue_id(component: &str) -> Option<u64> {
    let (prefix, rest) = component.split_at(component.find(|c: char| c.is_ascii_digit())?);
    let prefix = prefix.trim_end_matches(['-', '_', '#']).to_lowercase();
    if !prefix.is_empty() && !ISSUE_PREFIXES.contains(&prefix.as_str()) {
        return None;
    }
    let mut words = rest.split(['-', '_']);
    let number = words.next()?;
    if !is_number(number) || number.len() > MAX_ID_DIGITS || words.next().is_some_and(is_number) {
        return None;
    }
    number.parse().ok().filter(|&id| id > 0)
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_issue_id_accepts_ids_and_rejects_versions_and_dates() {
        for branch in ["feature/42-login", "42", "fix/#42", "Issue-42_2fa", "taro/ticket42/form"] {
            assert_eq!(parse_issue_id(branch), Some(42), "{branch}");
        }
        for branch in [
            "main",
            "release/42",
            "hotfix/1.2.3",
            "docs/2026-06-17",
            "fix/20260617",
            "feature/oauth2",
            "feature/2fa",
        ] {
            assert_eq!(parse_issue_id(branch), None, "{branch}");
        }
    }
}
