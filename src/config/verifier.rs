//! The verifier: one role for both providers, and each provider's model and effort.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::instructions::{Instruction, Instructions};
use super::parse::{ModelName, deserialize_toml};
use super::role::Role;
use super::source::{ADAPTER_FILE, REVIEW_CONFIG_FILES, ROLE_FILE, Source};
use crate::Result;
use crate::git::Repo;
use crate::model::{RepoPath, TreeId};

pub(crate) const BUILT_IN_ROLE: &str = include_str!("role.md");

/// The role, the adapter and the repository's instructions for agents, at the time of loading.
#[derive(Debug, Clone, serde::Serialize)]
pub(crate) struct Verifier {
    /// The role's body. `None` selects [`BUILT_IN_ROLE`].
    pub role: Option<String>,
    /// The role's `model`, which may be `inherit`.
    pub claude_model: Option<String>,
    pub claude_effort: Option<String>,
    pub codex_model: Option<String>,
    pub codex_effort: Option<String>,
    /// The adapter's `developer_instructions`.
    pub codex_instruction: Option<String>,
    pub instructions: Vec<Instruction>,
    /// The changed files that have content which a deny rule hides.
    pub hidden_paths: Vec<RepoPath>,
    /// A directory outside the worktree that the verifier may read.
    #[serde(skip)]
    pub readable_directory: Option<PathBuf>,
    /// Whether the files came from a tree, because the reviewed change may modify those on disk.
    pub is_from_tree: bool,
}

/// Codex's format for an agent. Its other keys do not apply to a verifier.
#[derive(Deserialize)]
struct Adapter {
    model: Option<ModelName>,
    model_reasoning_effort: Option<ModelName>,
    developer_instructions: Option<String>,
}

impl Verifier {
    pub(crate) fn load(source: Source) -> Result<Self> {
        let [_settings, paths @ ..] = REVIEW_CONFIG_FILES;
        let [_role, _adapter, instruction_paths @ ..] = paths;
        let mut texts = source.read(&paths)?.into_iter();
        let role = match texts.next().flatten() {
            Some(text) => {
                Role::parse(&text).map_err(|error| source.render_error(ROLE_FILE, error))?
            }
            None => Role::default(),
        };
        let adapter: Adapter = deserialize_toml(&texts.next().flatten().unwrap_or_default())
            .map_err(|error| source.render_error(ADAPTER_FILE, error))?;
        let mut instructions: Vec<Instruction> = Vec::new();
        for (path, text) in std::iter::zip(instruction_paths, texts) {
            let text = text.as_deref().unwrap_or_default().trim();
            // One instruction file is often a symbolic link to another.
            let is_duplicate = instructions.iter().any(|existing| existing.text == text);
            if !text.is_empty() && !is_duplicate {
                instructions.push(Instruction {
                    path: path.to_owned(),
                    text: text.to_owned(),
                });
            }
        }
        Ok(Self {
            role: role.body,
            claude_model: role.model,
            claude_effort: role.effort,
            codex_model: adapter.model.map(|ModelName(model)| model),
            codex_effort: adapter
                .model_reasoning_effort
                .map(|ModelName(effort)| effort),
            codex_instruction: adapter
                .developer_instructions
                .filter(|text| !text.trim().is_empty()),
            instructions,
            hidden_paths: Vec::new(),
            readable_directory: None,
            is_from_tree: source.is_tree(),
        })
    }

    /// Replaces the root's instructions by all those of `base` that apply to `changed_paths`.
    /// Returns [`Instructions::warnings`].
    pub(crate) fn load_instructions(
        &mut self,
        repo: &Repo,
        base: &TreeId,
        changed_paths: &[&RepoPath],
        is_denied: &dyn Fn(&Path) -> bool,
    ) -> Result<Vec<String>> {
        let instructions = Instructions::load(repo, base, changed_paths, is_denied)?;
        self.instructions = instructions.files;
        Ok(instructions.warnings)
    }

    /// Builds the system prompt of both providers. Neither loads these files by itself.
    pub(crate) fn build_system_prompt(&self) -> String {
        let role = self.role.as_deref().unwrap_or(BUILT_IN_ROLE.trim_end());
        let mut sections = vec![role.to_owned()];
        for Instruction { path, text } in &self.instructions {
            sections.push(format!(
                "# The repository's {path}\n\n\
                 Its conventions apply to the work that you judge.\n\n{text}"
            ));
        }
        if self.is_from_tree {
            sections.push(include_str!("from-tree.md").trim_end().to_owned());
        }
        sections.join("\n\n")
    }
}
