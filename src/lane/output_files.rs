//! Decides which files count as twogate's own output, so that they stay out of every change.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::context::LaneContext;
use crate::git::{ContentPrefix, OutputRegistration, Repo};
use crate::model::RepoPath;
use crate::sys::process::TAG_ENV_VAR;
use crate::sys::streams::{StreamFile, list_stream_files};
use crate::{Context, Result};

/// Files that are excluded from every change as twogate's output. They stay excluded after this
/// value is dropped, which should follow the last write to them.
#[must_use]
pub struct OutputFiles(Vec<OutputRegistration>);

impl OutputFiles {
    /// Excludes the files that this process's standard output and standard error are redirected or
    /// piped into.
    pub fn from_streams(context: &Context) -> Self {
        Self::register(context, list_stream_files())
    }

    /// Excludes the file at `path`, whose content this process has replaced.
    pub fn from_path(context: &Context, path: &Path) -> Self {
        let path = context.cwd.join(path).canonicalize();
        let file = path.map(|path| StreamFile {
            path,
            has_earlier_content: false,
        });
        Self::register(context, file)
    }

    /// Whether no file was excluded.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A file that cannot be registered stays in the change, which hides nothing.
    fn register(context: &Context, files: impl IntoIterator<Item = StreamFile>) -> Self {
        // What a turn or a check writes is never excluded, even if twogate generated it.
        if context.env.get(TAG_ENV_VAR).is_some() {
            return Self(Vec::new());
        }
        let registrations = files
            .into_iter()
            .filter_map(|file| register_file(context, &file).ok().flatten());
        Self(registrations.collect())
    }
}

fn register_file(context: &Context, file: &StreamFile) -> Result<Option<OutputRegistration>> {
    let mut directories = file.path.ancestors().skip(1);
    let Some(root) = directories.find(|directory| directory.join(".git").exists()) else {
        return Ok(None);
    };
    let relative_path = file.path.strip_prefix(root).unwrap_or(&file.path);
    if relative_path.starts_with(".git") {
        return Ok(None);
    }
    let Some(repo) = Repo::discover_at(context, root)?.filter(|repo| repo.root() == root) else {
        return Ok(None);
    };
    let path = RepoPath::new(relative_path.as_os_str().as_bytes());
    let lanes = LaneContext::new(context, repo);
    let mut has_unrecorded_turn = false;
    for name in lanes.store.list_open_lanes()? {
        let Ok(record) = lanes.store.load(&name) else {
            has_unrecorded_turn = true;
            continue;
        };
        let Some(lane) = record.map(|record| record.lane) else {
            continue;
        };
        let Some(work) = lane.get_open_work() else {
            continue;
        };
        if lane.location.worktree.as_deref() != lanes.repo.worktree_name() {
            continue;
        }
        if work.written_versions.contains_key(&path) {
            lanes.warn(format!(
                "a turn of `{name}` wrote {path}, so this output becomes part of its change; \
                 send the output to another file"
            ));
            return Ok(None);
        }
        has_unrecorded_turn |= work.pending_scan.is_some();
    }
    // Appending to a file must not hide its earlier content, unless that is a log too.
    if file.has_earlier_content
        && !lanes.repo.list_output_files().contains_key(&path)
        && (has_unrecorded_turn || !has_log_name(relative_path))
    {
        return Ok(None);
    }
    lanes.repo.register_output_file(&path).map(Some)
}

fn has_log_name(path: &Path) -> bool {
    path.ends_with("nohup.out") || path.extension().is_some_and(|extension| extension == "log")
}

/// Returns the output files that can be deleted: no command is writing them, and each is a log or
/// has not been edited. A redirected report may have become the draft of a pull request.
pub(super) fn list_disposable_outputs(repo: &Repo) -> BTreeSet<RepoPath> {
    let mut files = repo.list_output_files();
    files.retain(|path, file| {
        let is_log = has_log_name(&repo.to_absolute_path(path));
        !file.is_open() && (is_log || !repo.is_output_modified(file))
    });
    files.into_keys().collect()
}

/// An output file at the start of a turn.
#[derive(Serialize, Deserialize)]
pub(super) struct OutputState {
    registration_id: u64,
    /// Whether a twogate process may append to it during the turn.
    is_open: bool,
    content: Option<ContentPrefix>,
}

pub(super) fn read_output_states(repo: &Repo) -> BTreeMap<RepoPath, OutputState> {
    let mut states = BTreeMap::new();
    for (path, file) in repo.list_output_files() {
        let state = OutputState {
            registration_id: file.registration_id,
            is_open: file.is_open(),
            content: file.read_prefix(u64::MAX),
        };
        states.insert(path, state);
    }
    states
}

/// Returns each output file that a turn modified to the change. `before` has their states at the
/// turn's start. If it is `None`, every file that is no longer open counts as modified.
pub(super) fn unregister_modified_outputs(
    repo: &Repo,
    before: Option<&BTreeMap<RepoPath, OutputState>>,
) -> Result<()> {
    for (path, file) in repo.list_output_files() {
        let is_modified = match before.map(|states| states.get(&path)) {
            None => !file.is_open(),
            Some(Some(state)) if state.registration_id == file.registration_id => {
                let compared_length = match &state.content {
                    Some(content) if state.is_open => content.length,
                    _ => u64::MAX,
                };
                file.read_prefix(compared_length) != state.content
            }
            // Another twogate command has written it since.
            Some(_) => false,
        };
        if is_modified {
            repo.unregister_output_file(&path)?;
        }
    }
    Ok(())
}
