//! The read restrictions in Claude Code's settings, which apply to every provider call.
//!
//! A `Read` rule is a gitignore pattern. It starts with `//` for an absolute path, `~/` for the
//! home directory, and `/` for the directory that its settings belong to. Otherwise it is relative
//! to the worktree.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobMatcher};
use serde_json::Value;
use walkdir::WalkDir;

use super::find_main_worktree;
use crate::config::{self, CLAUDE_SETTINGS_FILE, Source};
use crate::git::{Repo, find_checkout_source};
use crate::model::TreeId;
use crate::sys::artifacts::is_cache;
use crate::sys::program::resolve_existing;
use crate::{Context, Error, Result};

const MANAGED_SETTINGS_FILE: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

#[derive(Default)]
pub(crate) struct DenyRules {
    rules: Vec<DenyRule>,
    root: PathBuf,
}

struct DenyRule {
    /// The absolute path up to the first component with a wildcard.
    base: PathBuf,
    /// The remaining components, unless the rule is `base` and everything below it.
    pattern: Option<GlobMatcher>,
}

/// One of Claude Code's settings files.
struct SettingsSource {
    name: String,
    /// `None` if the file does not exist.
    text: Option<String>,
    /// The directory that a pattern with one leading `/` is relative to.
    anchor: PathBuf,
}

impl SettingsSource {
    fn read(path: &Path, anchor: &Path) -> Result<Self> {
        Ok(Self {
            name: path.display().to_string(),
            text: config::read_optional(path)?,
            anchor: anchor.to_owned(),
        })
    }
}

impl DenyRules {
    /// Loads the rules of the user, of the machine, and of `project_settings`. That text comes from
    /// a lane's base, so that its own edit to `.claude/settings.json` hides nothing from its
    /// reviewer.
    pub(crate) fn load(
        context: &Context,
        root: &Path,
        project_settings: Option<String>,
    ) -> Result<Self> {
        if let Some(source) = find_checkout_source(root) {
            let mut rules = Self::load_for_worktree(context, &source, project_settings)?.rules;
            let relocated = rules.iter().flat_map(|rule| rule.relocate(&source, root));
            rules.extend(relocated.collect::<Vec<_>>());
            let root = root.to_owned();
            return Ok(Self { rules, root });
        }
        Self::load_for_worktree(context, root, project_settings)
    }

    fn load_for_worktree(
        context: &Context,
        root: &Path,
        project_settings: Option<String>,
    ) -> Result<Self> {
        let home = context.env.get("HOME").map(|home| context.cwd.join(home));
        let mut worktrees = vec![root.to_owned()];
        worktrees.extend(find_main_worktree(root));
        let mut sources = vec![SettingsSource {
            name: CLAUDE_SETTINGS_FILE.to_owned(),
            text: project_settings,
            anchor: root.to_owned(),
        }];
        sources.push(SettingsSource::read(
            Path::new(MANAGED_SETTINGS_FILE),
            root,
        )?);
        if let Some(directory) = config::get_claude_config_dir(context) {
            sources.push(SettingsSource::read(
                &directory.join("settings.json"),
                &directory,
            )?);
        }
        // A lane's worktree has no copy of the user's local settings.
        let main_worktree = worktrees.last().expect("`worktrees` contains `root`");
        sources.push(SettingsSource::read(
            &main_worktree.join(".claude/settings.local.json"),
            root,
        )?);

        let mut rules = Vec::new();
        for SettingsSource { name, text, anchor } in sources {
            let Some(text) = text.filter(|text| !text.trim().is_empty()) else {
                continue;
            };
            let anchors = if anchor == root {
                &worktrees
            } else {
                std::slice::from_ref(&anchor)
            };
            for pattern in list_patterns(&config::parse_json(&text, &name)?) {
                let (bases, glob) = split_pattern(&pattern, home.as_slice(), anchors, &worktrees);
                for base in bases {
                    let rule = DenyRule::parse(base, &glob).map_err(|error| {
                        let cause = format!(
                            "{name}: the deny rule {pattern:?} is invalid: {}",
                            error.kind()
                        );
                        Error::input(cause, "correct that rule")
                    })?;
                    rules.push(rule);
                }
            }
        }
        Ok(Self {
            rules,
            root: root.to_owned(),
        })
    }

    /// Loads the rules that apply to a review of a change to `base`.
    pub(crate) fn load_for_base(repo: &Repo, base: &TreeId) -> Result<Self> {
        Self::load(
            repo.context(),
            repo.root(),
            Source::Tree(repo, base)
                .read(&[CLAUDE_SETTINGS_FILE])?
                .remove(0),
        )
    }

    /// Loads the rules that apply to twogate's own output. There are none unless a model reads it.
    pub(crate) fn load_for_caller(repo: &Repo, base: &TreeId) -> Result<Self> {
        if repo.context().is_caller_claude_code() {
            Self::load_for_base(repo, base)
        } else {
            Ok(Self::default())
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Whether a rule covers the absolute `path`, or a directory above it.
    pub(crate) fn is_denied(&self, path: &Path) -> bool {
        self.rules
            .iter()
            .any(|rule| path.ancestors().any(|path| rule.matches(path)))
    }

    /// Formats the rules in Claude Code's syntax, as absolute paths.
    pub(crate) fn format_for_claude(&self) -> Vec<String> {
        let format_rule = |rule: &DenyRule| match &rule.pattern {
            Some(pattern) => {
                format!(
                    "Read(/{}/{})",
                    escape_path(&rule.base).trim_end_matches('/'),
                    pattern.glob()
                )
            }
            None => Self::format_path_rule(&rule.base),
        };
        self.rules.iter().map(format_rule).collect()
    }

    /// Formats Claude Code's rule for one absolute path, and all below it.
    pub(crate) fn format_path_rule(path: &Path) -> String {
        format!(
            "Read(/{}{})",
            escape_path(path),
            if path.is_dir() { "/**" } else { "" }
        )
    }

    /// Formats Claude Code's rule against editing one absolute path, and all below it.
    pub(crate) fn format_edit_rule(path: &Path) -> String {
        format!("Edit(/{})", escape_path(path.components().as_path()))
    }

    /// Lists the existing paths that the rules cover. Installed dependencies are searched only by a
    /// rule that names them.
    pub(super) fn list_matches(&self) -> Vec<PathBuf> {
        let mut matches = Vec::new();
        let mut search_roots = Vec::new();
        for rule in &self.rules {
            match &rule.pattern {
                None => matches.push(rule.base.clone()),
                // Searching the whole disk or home directory would take minutes.
                Some(pattern) if pattern.glob().glob().contains("**") => {
                    let directory = if self.root.starts_with(&rule.base) {
                        &self.root
                    } else {
                        &rule.base
                    };
                    search_roots.push((directory, usize::MAX));
                }
                Some(pattern) => {
                    search_roots.push((&rule.base, pattern.glob().glob().split('/').count()));
                }
            }
        }
        search_roots.sort();
        search_roots.dedup();
        for (directory, max_depth) in search_roots {
            let mut walk = WalkDir::new(directory)
                .min_depth(1)
                .max_depth(max_depth)
                .into_iter();
            while let Some(entry) = walk.next() {
                let Ok(entry) = entry else { continue };
                let is_match = self.rules.iter().any(|rule| rule.matches(entry.path()));
                if entry.file_type().is_dir()
                    && (is_match || entry.file_name() == ".git" || is_cache(entry.path()))
                {
                    walk.skip_current_dir();
                }
                if is_match {
                    matches.push(entry.into_path());
                }
            }
        }
        matches
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .collect()
    }
}

impl DenyRule {
    fn parse(mut base: PathBuf, pattern: &str) -> Result<Self, globset::Error> {
        let pattern = pattern.trim_end_matches('/');
        let pattern = pattern.strip_suffix("/**").unwrap_or(pattern);
        let mut components = pattern.split('/').peekable();
        while let Some(literal) =
            components.next_if(|component| !component.contains(['*', '?', '[', '{', '\\']))
        {
            base.push(literal);
        }
        let rest = components.collect::<Vec<_>>().join("/");
        let mut matcher = None;
        if !rest.is_empty() {
            matcher = Some(
                GlobBuilder::new(&rest)
                    .literal_separator(true)
                    .build()?
                    .compile_matcher(),
            );
        }
        Ok(Self {
            base: resolve_existing(&base),
            pattern: matcher,
        })
    }

    /// Returns the rules that cover in `copy` what this one covers in `source`.
    fn relocate(&self, source: &Path, copy: &Path) -> Vec<Self> {
        if let Ok(relative_path) = self.base.strip_prefix(source) {
            return vec![Self {
                base: copy.join(relative_path),
                pattern: self.pattern.clone(),
            }];
        }
        let Ok(relative_path) = source.strip_prefix(&self.base) else {
            return Vec::new();
        };
        let globs: Vec<_> = self
            .pattern
            .iter()
            .flat_map(|pattern| pattern.glob().glob().split('/'))
            .collect();
        list_glob_remainders(&globs, relative_path)
            .iter()
            .filter_map(|glob| Self::parse(copy.to_owned(), glob).ok())
            .collect()
    }

    fn matches(&self, path: &Path) -> bool {
        path.strip_prefix(&self.base)
            .is_ok_and(|rest| match &self.pattern {
                Some(pattern) => !rest.as_os_str().is_empty() && pattern.is_match(rest),
                None => rest.as_os_str().is_empty(),
            })
    }
}

/// Returns what remains of the components `globs` after each way in which they match `directory`.
fn list_glob_remainders(globs: &[&str], directory: &Path) -> Vec<String> {
    let mut names = directory.iter();
    let (Some((&glob, later_globs)), Some(name)) = (globs.split_first(), names.next()) else {
        return vec![globs.join("/")];
    };
    if glob == "**" {
        let mut remainders = list_glob_remainders(later_globs, directory);
        remainders.extend(list_glob_remainders(globs, names.as_path()));
        return remainders;
    }
    if Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(name)) {
        return list_glob_remainders(later_globs, names.as_path());
    }
    Vec::new()
}

/// Returns the directories that `pattern` is relative to, and the glob below them.
fn split_pattern(
    pattern: &str,
    home: &[PathBuf],
    anchors: &[PathBuf],
    worktrees: &[PathBuf],
) -> (Vec<PathBuf>, String) {
    if let Some(glob) = pattern.strip_prefix("//") {
        return (vec![PathBuf::from("/")], glob.to_owned());
    }
    if let Some(glob) = pattern.strip_prefix("~/") {
        return (home.to_vec(), glob.to_owned());
    }
    if let Some(glob) = pattern.strip_prefix('/') {
        return (anchors.to_vec(), glob.to_owned());
    }
    let glob = pattern.trim_start_matches("./");
    let matches_any_depth = !glob.trim_end_matches('/').contains('/');
    let prefix = if matches_any_depth { "**/" } else { "" };
    (worktrees.to_vec(), format!("{prefix}{glob}"))
}

/// Lists the patterns of `permissions.deny`, and the paths of `sandbox.filesystem.denyRead` in the
/// same syntax.
fn list_patterns(settings: &Value) -> Vec<String> {
    let list_strings = |pointer| {
        settings
            .pointer(pointer)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    };
    let rules = list_strings("/permissions/deny")
        .filter_map(|rule| rule.trim().strip_prefix("Read(")?.strip_suffix(')'));
    let paths = list_strings("/sandbox/filesystem/denyRead").map(|path| match path.as_bytes() {
        [b'/', b'/', ..] | [b'~', ..] => path.to_owned(),
        [b'/', ..] => format!("/{path}"),
        _ => format!("/{}", path.trim_start_matches("./")),
    });
    rules.map(str::to_owned).chain(paths).collect()
}

fn escape_path(path: &Path) -> String {
    let mut escaped = String::new();
    for character in path.to_string_lossy().chars() {
        if "\\[]*?()".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
