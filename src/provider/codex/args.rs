//! The arguments and the prompt that determine what is in a model's context.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::config::ConfigValues;
use crate::config::ROLE_FILE;
use crate::provider::request::{TurnRequest, VerifierRequest};
use crate::sandbox::codex::{build_config_args, quote, quote_path};

/// The depth to which Codex searches for skills.
const MAX_SKILL_DEPTH: usize = 6;

/// Returns the arguments that pass the repository's instructions to a turn. Codex does not read
/// `AGENTS.md` in an untrusted project.
pub(super) fn build_turn_args(request: &TurnRequest, config: &ConfigValues) -> Vec<String> {
    if request.instructions.is_empty() {
        return Vec::new();
    }
    let configured = config.developer_instructions.as_deref().unwrap_or_default();
    let instructions = format!("{configured}\n\n{}", request.instructions);
    let instructions = request.containment.redactor.redact(instructions.trim());
    let assignment = format!("developer_instructions={}", quote(&instructions));
    build_config_args(assignment).into()
}

/// Returns the full prompt of a verifier call: the adapter's instruction, the role and the request.
/// A resumed thread already has the first two.
pub(super) fn build_verifier_prompt(request: &VerifierRequest) -> String {
    if request.thread.get_resumed().is_some() {
        return request.prompt.to_owned();
    }
    let verifier = request.verifier;
    let instruction = verifier.codex_instruction.as_ref().map(|instruction| {
        format!(
            "{}\n\nThe role follows in full. Use this text, and do not load {ROLE_FILE}.\n\n",
            instruction.trim()
        )
    });
    format!(
        "{}{}\n\n# The request\n\n{}",
        instruction.unwrap_or_default(),
        verifier.build_system_prompt(),
        request.prompt
    )
}

/// Returns the arguments that limit a reviewer's context to the role and the request.
pub(super) fn build_reviewer_args(root: &Path, config: &ConfigValues) -> Vec<String> {
    let flags = [
        "--skip-git-repo-check",
        "--disable",
        "unbounded_connection_retries",
        "--disable",
        "memories",
    ];
    let mut args = flags.map(str::to_owned).to_vec();
    let assignments = [
        "project_doc_max_bytes=0",
        "skills.include_instructions=false",
        // A compaction invalidates the response, so it is delayed. Codex clamps this to its limit.
        "model_auto_compact_token_limit=1000000000",
        "model_post_turn_compact_threshold_percent=0",
    ];
    args.extend(assignments.into_iter().flat_map(build_config_args));
    if config.developer_instructions.is_some() {
        args.extend(build_config_args("developer_instructions=\"\""));
    }
    // An unlisted skill is still loaded if the prompt, which may quote a diff, contains `$name`.
    let skill_entries = find_skill_files(root)
        .iter()
        .map(|path| format!("{{path={},enabled=false}}", quote_path(path)))
        .join(",");
    if !skill_entries.is_empty() {
        args.extend(build_config_args(format!(
            "skills.config=[{skill_entries}]"
        )));
    }
    args
}

/// Searches breadth-first, and follows symbolic links as Codex does. Each directory is visited
/// once, so links cannot make the search exponential.
fn find_skill_files(root: &Path) -> BTreeSet<PathBuf> {
    let mut skill_files = BTreeSet::new();
    let mut visited = BTreeSet::new();
    let mut candidates = vec![root.join(".agents/skills"), root.join(".codex/skills")];
    for _ in 0..=MAX_SKILL_DEPTH {
        for candidate in std::mem::take(&mut candidates) {
            if let Ok(directory) = candidate.canonicalize()
                && directory.is_dir()
                && visited.insert(directory.clone())
            {
                skill_files.extend(directory.join("SKILL.md").canonicalize().ok());
                let entries = directory.read_dir().into_iter().flatten().flatten();
                candidates.extend(entries.map(|entry| entry.path()));
            }
        }
    }
    skill_files
}
