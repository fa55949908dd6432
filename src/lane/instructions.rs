//! Selects the repository's instructions for a lane's turns, and for the review of its plan.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;

use super::observe::LaneView;
use crate::config::{Instruction, Instructions, Source, Verifier};
use crate::containment::DenyRules;
use crate::model::RepoPath;
use crate::{Result, text};

/// In order of precedence. A writer gets the working copy, as it would from Codex itself.
const ROOT_AGENT_FILES: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];
/// Codex's own default limit for `AGENTS.md`.
const MAX_ROOT_FILE_BYTES: usize = 32 << 10;

/// Formats the instructions that apply to every path, for each turn of the lane's thread.
pub(super) fn format_for_thread(view: &LaneView) -> Result<String> {
    let mut files = load_files(view, &BTreeSet::new())?;
    files.retain(|file| !ROOT_AGENT_FILES.contains(&file.path.as_str()));
    let working_copies = Source::Worktree(view.repo.root()).read(&ROOT_AGENT_FILES)?;
    if let Some(text) = working_copies
        .iter()
        .flatten()
        .find(|text| !text.trim().is_empty())
    {
        let text = text.trim();
        files.retain(|file| file.text != text);
        let path = "AGENTS.md".to_owned();
        let text = text[..text.floor_char_boundary(MAX_ROOT_FILE_BYTES)].to_owned();
        files.insert(0, Instruction { path, text });
    }
    Ok(format_files(&files))
}

/// Formats the instructions for the paths that `plan` names and that the lane has changed, without
/// those of [`format_for_thread`]. Those for the paths of `plan` are sent only along with it.
pub(super) fn format_for_write_turn(
    view: &LaneView,
    plan: &str,
    is_plan_sent: bool,
) -> Result<String> {
    let plan_paths = list_mentioned_paths(plan);
    let mut paths = plan_paths.clone();
    if let Some(work) = view.work() {
        paths.extend(
            view.repo
                .diff_trees(&work.base.tree, &work.tree)?
                .0
                .into_keys(),
        );
    }
    let sent_paths = if is_plan_sent {
        BTreeSet::new()
    } else {
        plan_paths
    };
    if paths == sent_paths {
        return Ok(String::new());
    }
    let sent_files = load_files(view, &sent_paths)?;
    let mut files = load_files(view, &paths)?;
    files.retain(|file| sent_files.iter().all(|sent| sent.text != file.text));
    Ok(format_files(&files))
}

/// Gives `verifier` the instructions for the paths that the plan names, and returns the warnings.
pub(super) fn load_for_plan_review(
    view: &LaneView,
    verifier: &mut Verifier,
) -> Result<Vec<String>> {
    let instructions = load_instructions(view, &list_mentioned_paths(&view.decode_plan()?))?;
    verifier.instructions = instructions.files;
    Ok(instructions.warnings)
}

fn load_files(view: &LaneView, paths: &BTreeSet<RepoPath>) -> Result<Vec<Instruction>> {
    Ok(load_instructions(view, paths)?.files)
}

fn load_instructions(view: &LaneView, paths: &BTreeSet<RepoPath>) -> Result<Instructions> {
    let base = view.get_base()?.tree;
    let deny_rules = DenyRules::load_for_base(&view.repo, &base)?;
    let is_denied = |path: &Path| deny_rules.is_denied(path);
    Instructions::load(&view.repo, &base, &Vec::from_iter(paths), &is_denied)
}

fn format_files(files: &[Instruction]) -> String {
    let mut sections = files.iter().map(|Instruction { path, text }| {
        format!(
            "# The repository's {path}\n\n{}",
            text::strip_control_codes(text)
        )
    });
    sections.join("\n\n")
}

/// Lists the words of `plan` that look like a path inside the repository. They need not exist yet.
fn list_mentioned_paths(plan: &str) -> BTreeSet<RepoPath> {
    let words = plan
        .split(|character: char| character.is_whitespace() || "`'\"*,:;()<>".contains(character));
    words
        .map(|word| word.trim_start_matches("./").trim_end_matches('.'))
        .filter(|word| word.contains(['/', '.']) && !word.starts_with('/'))
        .filter(|word| word.split('/').all(|component| component != ".."))
        .map(RepoPath::new)
        .collect()
}
