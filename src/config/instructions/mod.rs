//! Loads the instructions for agents that a base tree has for a set of paths.

mod imports;
mod rules;

use std::collections::BTreeSet;
use std::path::Path;

use super::source::{REVIEW_CONFIG_FILES, read_optional};
use super::unloaded::explain_missing_file;
use crate::git::Repo;
use crate::model::{RepoPath, TreeId};
use crate::{Result, text};

/// The files that apply to everything below their directory.
const DIRECTORY_FILES: [&str; 5] = [
    "AGENTS.override.md",
    "AGENTS.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
    "REVIEW.md",
];
/// One user's memory. It is not loaded even if it is committed and imported.
const PERSONAL_FILE: &str = "CLAUDE.local.md";
/// The limit on the total text. Codex receives a writer's in one argument, of at most 128 KiB.
const MAX_TOTAL_BYTES: usize = 64 << 10;
/// Claude Code's limit on a chain of imports.
const MAX_IMPORT_DEPTH: usize = 5;

/// One instruction file.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Instruction {
    pub path: String,
    pub text: String,
}

/// The instructions that apply to some paths.
#[derive(Default)]
pub(crate) struct Instructions {
    /// Outermost directory first, then the rules, then the imports. No text occurs twice.
    pub files: Vec<Instruction>,
    /// One message for each file that applies, and that `files` does not have as it is on disk.
    /// [`find_unloaded_files`](super::find_unloaded_files) compares [`REVIEW_CONFIG_FILES`].
    pub warnings: Vec<String>,
}

struct Loader<'a> {
    repo: &'a Repo,
    base: &'a TreeId,
    paths: &'a [&'a RepoPath],
    is_denied: &'a dyn Fn(&Path) -> bool,
    visited: BTreeSet<String>,
    /// The untruncated text of each file that was added.
    texts: BTreeSet<String>,
    total_bytes: usize,
    instructions: Instructions,
}

impl Instructions {
    /// Loads the instructions of `base` that apply to the whole repository or to one of `paths`.
    /// `is_denied` says whether an absolute path must be hidden from models.
    pub(crate) fn load(
        repo: &Repo,
        base: &TreeId,
        paths: &[&RepoPath],
        is_denied: &dyn Fn(&Path) -> bool,
    ) -> Result<Self> {
        let mut loader = Loader {
            repo,
            base,
            paths,
            is_denied,
            visited: BTreeSet::new(),
            texts: BTreeSet::new(),
            total_bytes: 0,
            instructions: Self::default(),
        };
        let prefixes = loader.list_directory_prefixes();
        let rule_paths = rules::list_rule_files(repo, base, &prefixes)?;
        let mut candidates: Vec<_> = prefixes
            .iter()
            .flat_map(|prefix| DIRECTORY_FILES.map(|name| format!("{prefix}{name}")))
            .collect();
        candidates.extend(rule_paths);
        for depth in 0..=MAX_IMPORT_DEPTH {
            candidates = loader.load_files(candidates, depth > 0)?;
        }
        for path in candidates {
            if !loader.visited.contains(&path) && repo.root().join(&path).is_file() {
                let cause =
                    format!("it is over {MAX_IMPORT_DEPTH} imports deep; import it directly");
                loader.warn_of_unloaded_file(&path, &cause);
            }
        }
        Ok(loader.instructions)
    }
}

impl Loader<'_> {
    /// Returns the root, as the empty string, and each directory above one of `paths`, with a
    /// trailing slash. Shallower directories are first.
    fn list_directory_prefixes(&mut self) -> Vec<String> {
        let directories: BTreeSet<_> = self
            .paths
            .iter()
            .flat_map(|path| path.ancestors())
            .collect();
        let mut prefixes = vec![String::new()];
        for directory in directories {
            match str::from_utf8(directory) {
                Ok(directory) if !directory.contains(char::is_control) => {
                    prefixes.push(format!("{directory}/"));
                }
                _ => {
                    for name in DIRECTORY_FILES {
                        let path = RepoPath::new([directory, b"/", name.as_bytes()].concat());
                        if self.repo.to_absolute_path(&path).exists() {
                            let cause = "its path is not printable UTF-8; rename its directory";
                            self.warn_of_unloaded_file(&path.to_string(), cause);
                        }
                    }
                }
            }
        }
        prefixes.sort_by_key(|prefix| prefix.matches('/').count());
        prefixes
    }

    /// Adds those of `candidates` that the base has and that apply, with one git process. Returns
    /// the paths that they import.
    fn load_files(&mut self, mut candidates: Vec<String>, is_import: bool) -> Result<Vec<String>> {
        candidates.retain(|path| {
            !self.visited.contains(path) && !Path::new(path).ends_with(PERSONAL_FILE)
        });
        if candidates.is_empty() {
            return Ok(Vec::new());
        }
        let names: Vec<_> = candidates.iter().map(String::as_str).collect();
        let mut imported_paths = Vec::new();
        for (path, bytes) in std::iter::zip(&names, self.repo.read_files(self.base, &names)?) {
            let decoded = bytes.map(|bytes| text::decode(&bytes, path));
            let applies = |text: &str| is_import || rules::is_applicable(path, text, self.paths);
            let absolute_path = self.repo.root().join(path);
            let is_applicable = match &decoded {
                Some(Ok(text)) => applies(text),
                Some(Err(_)) => true,
                None => {
                    absolute_path.is_file()
                        && read_working_copy(&absolute_path).is_none_or(|text| applies(&text))
                }
            };
            if !is_applicable || !self.visited.insert((*path).to_owned()) {
                continue;
            }
            let real_path = absolute_path.canonicalize();
            if (self.is_denied)(&absolute_path)
                || real_path.is_ok_and(|path| (self.is_denied)(&path))
            {
                self.warn_of_unloaded_file(path, "a deny rule hides it from models");
                continue;
            }
            match decoded {
                Some(Ok(text)) => {
                    self.compare_working_copy(path, &text);
                    imported_paths.extend(imports::list_imports(path, &text));
                    self.add_file(path, text.trim());
                }
                Some(Err(_)) => {
                    self.warn_of_unloaded_file(path, "it is not text; save it as UTF-8");
                }
                None if REVIEW_CONFIG_FILES.contains(path) => {}
                None => self.warn_of_unloaded_file(path, &explain_missing_file(self.repo, path)?),
            }
        }
        Ok(imported_paths)
    }

    fn add_file(&mut self, path: &str, text: &str) {
        // One instruction file is often a symbolic link to another, or a copy of it.
        if text.is_empty() || !self.texts.insert(text.to_owned()) {
            return;
        }
        let length = text.floor_char_boundary(MAX_TOTAL_BYTES.saturating_sub(self.total_bytes));
        self.total_bytes += text.len();
        if length < text.len() {
            let outcome = if length == 0 {
                "was not loaded"
            } else {
                "was truncated"
            };
            self.instructions.warnings.push(format!(
                "{path} {outcome}, because the instructions total over {} KiB; shorten them, or \
                 move some to the directories that they apply to",
                MAX_TOTAL_BYTES >> 10
            ));
        }
        if length > 0 {
            self.instructions.files.push(Instruction {
                path: path.to_owned(),
                text: text[..length].to_owned(),
            });
        }
    }

    fn compare_working_copy(&mut self, path: &str, base_text: &str) {
        // A sparse checkout may lack the file, and the diff shows a deletion.
        let working_copy = read_working_copy(&self.repo.root().join(path));
        if !REVIEW_CONFIG_FILES.contains(&path)
            && working_copy.is_some_and(|text| !text.lines().eq(base_text.lines()))
        {
            self.instructions.warnings.push(format!(
                "the working copy of {path} differs from the base's, which is the one that counts"
            ));
        }
    }

    fn warn_of_unloaded_file(&mut self, path: &str, cause: &str) {
        let warning = format!("{path} was not loaded, because {cause}");
        self.instructions.warnings.push(warning);
    }
}

/// `None` unless `path` is a regular file with text. Reading a FIFO would block.
fn read_working_copy(path: &Path) -> Option<String> {
    if path.is_file() {
        read_optional(path).ok().flatten()
    } else {
        None
    }
}
