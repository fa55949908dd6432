//! Keeps the user's settings file read-only. It can widen the sandbox of every later command.

use std::path::{Path, PathBuf};

use super::protected_paths::protect_path;
use crate::config::list_user_files;
use crate::sandbox::{Sandbox, SandboxPolicy};
use crate::sys::program::resolve_existing;
use crate::{Context, Error, Result};

/// Linux's limit for the symbolic links in one path.
const MAX_LINK_COUNT: usize = 40;

/// Protects the file whether or not it exists, and each symbolic link that leads to it.
pub(super) fn protect_user_settings(policy: &mut SandboxPolicy, context: &Context) -> Result<()> {
    if policy.mode != Sandbox::WorkspaceWrite {
        return Ok(());
    }
    for file in list_user_files(context) {
        let directory = file.parent().expect("the file is in a directory");
        protect_path(policy, &directory.join(""));
        protect_path(policy, &file);
        // A mount cannot cover a link, so only a read-only directory prevents its replacement.
        for link in list_links(&file) {
            let parent = link.parent().expect("a link is in a directory");
            if parent == policy.root {
                return Err(Error::input(
                    format!(
                        "a turn could replace the link {}, and so change the settings in {}",
                        link.display(),
                        file.display()
                    ),
                    "replace the link with its target, or run the lane with `--worktree`",
                ));
            }
            protect_path(policy, parent);
        }
    }
    Ok(())
}

/// Lists the symbolic links that resolving `path` follows, each with a canonical parent.
fn list_links(path: &Path) -> Vec<PathBuf> {
    let mut links = Vec::new();
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop()
        && links.len() < MAX_LINK_COUNT
    {
        for ancestor in path.ancestors() {
            if let Ok(target) = ancestor.read_link()
                && let Some(parent) = ancestor.parent().map(resolve_existing)
                && let Some(link) = ancestor.file_name().map(|name| parent.join(name))
                && !links.contains(&link)
            {
                links.push(link);
                pending.push(parent.join(target));
            }
        }
    }
    links
}
