//! `init`: installs and removes the starter files, the skills and the hook.
//!
//! Each file contains a checksum of its content, by which any later version distinguishes an
//! unedited file that `init` wrote from one that it must keep.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::hooks;
use super::suggestions::format_suggestions;
use crate::config::{ADAPTER_FILE, BUILT_IN_ROLE, ROLE_FILE, SETTINGS_FILE};
use crate::git::Repo;
use crate::model::ContentHash;
use crate::{Context, Error, Result, router, text};

/// A paragraph for `CLAUDE.md` that routes verification through twogate.
pub const CLAUDE_MD_PARAGRAPH: &str = include_str!("starter/claude-md.md");

/// Starts the checksum line, which is a comment in both TOML and frontmatter.
const CHECKSUM_PREFIX: &str = "# `twogate init --uninstall` removes this file unless you edit it: ";
const FRONTMATTER_DELIMITER: &str = "---\n";

macro_rules! include_skills {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../plugin/skills/", $name, "/SKILL.md")))),*]
    };
}

/// The name and content of each skill.
const SKILLS: &[(&str, &str)] =
    include_skills!["adopt", "doctor", "judge", "prompt", "status", "wave"];

/// The components to install or remove.
#[derive(Debug, Clone, Default)]
pub struct InitComponents {
    /// The role, the adapter and `twogate.toml`.
    pub starters: bool,
    /// Git's pre-push hook.
    pub hooks: bool,
    /// The Claude Code skills.
    pub skills: bool,
    /// The directory of the skills. `None` is the repository's `.claude/skills`.
    pub skills_dir: Option<PathBuf>,
}

/// What [`install`] or [`uninstall`] did to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FileAction {
    /// The file was written.
    Created,
    /// The file is unchanged: it already existed, was edited, or was not written by `init`.
    Kept,
    /// The file was deleted.
    Removed,
}

/// The result of [`install`] or [`uninstall`] for one file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FileResult {
    /// The file's path.
    pub path: PathBuf,
    /// What was done to it.
    #[serde(rename = "step")]
    pub action: FileAction,
}

/// A file that `init` manages.
struct Template {
    /// The ancestor of `path` that belongs to the user, and is never removed.
    base_directory: PathBuf,
    path: PathBuf,
    content: String,
}

impl Template {
    fn new(base_directory: &Path, relative_path: impl AsRef<Path>, content: String) -> Self {
        Self {
            base_directory: base_directory.to_owned(),
            path: base_directory.join(relative_path),
            content,
        }
    }
}

/// Writes each file of `components` that does not exist.
pub fn install(context: &Context, components: &InitComponents) -> Result<Vec<FileResult>> {
    let root = if components.starters {
        Repo::discover(context)?.root().to_owned()
    } else {
        router::find_root(context)?
    };
    let mut results = Vec::new();
    // The hook is first because it is the only component that can be refused.
    if components.hooks {
        let update = hooks::install(context)?;
        let action = if update.is_changed {
            FileAction::Created
        } else {
            FileAction::Kept
        };
        results.push(FileResult {
            path: update.path,
            action,
        });
    }
    for Template { path, content, .. } in list_templates(context, &root, components) {
        let action = if path.symlink_metadata().is_ok() {
            FileAction::Kept
        } else {
            create_file(&path, &insert_checksum(&content)).map_err(Error::io("write", &path))?;
            FileAction::Created
        };
        results.push(FileResult { path, action });
    }
    Ok(results)
}

/// Removes each unedited file that [`install`] wrote, and the directories that become empty.
pub fn uninstall(context: &Context, components: &InitComponents) -> Result<Vec<FileResult>> {
    let mut results = Vec::new();
    if components.hooks && router::find_repository(context)?.is_some() {
        let update = hooks::uninstall(context)?;
        if update.is_changed {
            results.push(FileResult {
                path: update.path,
                action: FileAction::Removed,
            });
        }
    }
    let root = router::find_root(context)?;
    for Template {
        base_directory,
        path,
        ..
    } in list_templates(context, &root, components)
    {
        let Ok(metadata) = path.symlink_metadata() else {
            continue;
        };
        let is_unedited = metadata.is_file()
            && text::read_file(&path).is_ok_and(|content| has_valid_checksum(&content));
        let action = if is_unedited {
            fs::remove_file(&path).map_err(Error::io("remove", &path))?;
            remove_empty_parents(&path, &base_directory);
            FileAction::Removed
        } else {
            FileAction::Kept
        };
        results.push(FileResult { path, action });
    }
    Ok(results)
}

fn list_templates(context: &Context, root: &Path, components: &InitComponents) -> Vec<Template> {
    let mut templates = Vec::new();
    if components.starters {
        let role = [include_str!("starter/role.md"), BUILT_IN_ROLE].concat();
        let adapter = include_str!("starter/adapter.toml").to_owned();
        let settings = include_str!("starter/twogate.toml").to_owned() + &format_suggestions(root);
        templates.push(Template::new(root, ROLE_FILE, role));
        templates.push(Template::new(root, ADAPTER_FILE, adapter));
        templates.push(Template::new(root, SETTINGS_FILE, settings));
    }
    if components.skills {
        for (name, content) in SKILLS {
            // Outside a plugin a skill has no namespace, and is named by its directory.
            let path = format!("twogate-{name}/SKILL.md");
            let content = content.replace("/twogate:", "/twogate-");
            templates.push(match &components.skills_dir {
                Some(directory) => Template::new(&context.cwd.join(directory), path, content),
                None => Template::new(root, format!(".claude/skills/{path}"), content),
            });
        }
    }
    templates
}

/// Inserts the checksum line at the start of `content`, or of its frontmatter.
fn insert_checksum(content: &str) -> String {
    let checksum_line = format!("{CHECKSUM_PREFIX}{:.16}\n", ContentHash::compute(content));
    match content.strip_prefix(FRONTMATTER_DELIMITER) {
        Some(body) => [FRONTMATTER_DELIMITER, &checksum_line, body].concat(),
        None => checksum_line + content,
    }
}

fn has_valid_checksum(content: &str) -> bool {
    let Some((before, remainder)) = content.split_once(CHECKSUM_PREFIX) else {
        return false;
    };
    let Some((_checksum, after)) = remainder.split_once('\n') else {
        return false;
    };
    insert_checksum(&[before, after].concat()) == content
}

/// Writes `path` atomically, and fails if it exists.
fn create_file(path: &Path, content: &str) -> io::Result<()> {
    let directory = path
        .parent()
        .expect("a template's path is inside its base directory");
    fs::create_dir_all(directory)?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)?;
    file.write_all(content.as_bytes())?;
    file.persist_noclobber(path)?;
    Ok(())
}

fn remove_empty_parents(path: &Path, base_directory: &Path) {
    let parents = path.ancestors().skip(1);
    for directory in parents.take_while(|directory| *directory != base_directory) {
        // The expected error is that the directory is not empty.
        let _ = fs::remove_dir(directory);
    }
}
