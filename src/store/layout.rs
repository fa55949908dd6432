//! The paths in the state directory.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::model::LaneName;
use crate::sys::files;
use crate::{Error, Result};

const OPEN_DIR: &str = "lanes";
const CLOSED_DIR: &str = "closed";
/// Has an empty file for each lane that landed on its own branch and is not known to be merged.
const UNMERGED_DIR: &str = "unmerged";

// The entries of a lane's directory.
pub(super) const JOURNAL_FILE: &str = "journal.jsonl";
pub(super) const WRITE_MARKER_FILE: &str = "written";
pub(super) const PLAN_FILE: &str = "plan.md";
pub(super) const STAGED_PLAN_FILE: &str = "plan.staged";
pub(super) const BLOBS_DIR: &str = "texts";
pub(super) const LOGS_DIR: &str = "logs";

/// The state directory of one repository.
#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    /// Returns the lanes that may be open, sorted.
    pub fn list_open_lanes(&self) -> Result<Vec<LaneName>> {
        list_lane_names(&self.root.join(OPEN_DIR))
    }

    /// Returns the closed lanes, sorted.
    pub fn list_closed_lanes(&self) -> Result<Vec<LaneName>> {
        list_lane_names(&self.root.join(CLOSED_DIR))
    }

    /// Returns the lanes that have an unmerged marker, without reading any closed lane.
    pub fn list_unmerged_markers(&self) -> Result<Vec<LaneName>> {
        list_lane_names(&self.root.join(UNMERGED_DIR))
    }

    pub fn has_unmerged_marker(&self, name: &LaneName) -> bool {
        self.get_unmerged_marker(name).exists()
    }

    /// Ignores a failure, as on a read-only file system: a stale marker only costs a git query.
    pub fn remove_unmerged_marker(&self, name: &LaneName) {
        let _ = fs::remove_file(self.get_unmerged_marker(name));
    }

    pub(super) fn create_unmerged_marker(&self, name: &LaneName) -> Result<()> {
        files::create_private_dir(&self.root.join(UNMERGED_DIR))?;
        let path = self.get_unmerged_marker(name);
        fs::write(&path, "").map_err(Error::io("write", &path))
    }

    fn get_unmerged_marker(&self, name: &LaneName) -> PathBuf {
        self.root.join(UNMERGED_DIR).join(name.as_str())
    }

    /// Whether the open lane `name` may have written, without relying on its journal's events.
    pub fn may_have_written(&self, name: &LaneName) -> bool {
        let marker = self.get_open_dir(name).join(WRITE_MARKER_FILE);
        marker.try_exists().unwrap_or(true)
    }

    /// Returns the lock file of the lane or worktree `name`. It does not move when a lane closes.
    pub fn get_lock_path(&self, kind: &str, name: &str) -> PathBuf {
        self.root.join("locks").join(format!("{kind}.{name}"))
    }

    /// Returns the output directory of the lane's detached command.
    pub fn get_job_dir(&self, name: &LaneName) -> PathBuf {
        self.root.join("jobs").join(name.as_str())
    }

    /// Returns the output directory of the detached queue.
    pub fn get_queue_job_dir(&self) -> PathBuf {
        self.root.join("queue-job")
    }

    pub(super) fn get_open_dir(&self, name: &LaneName) -> PathBuf {
        self.root.join(OPEN_DIR).join(name.as_str())
    }

    pub(super) fn get_closed_dir(&self, name: &LaneName) -> PathBuf {
        self.root.join(CLOSED_DIR).join(name.as_str())
    }

    pub(super) fn get_quarantine_dir(&self, name: &LaneName, timestamp: Timestamp) -> PathBuf {
        let directory_name = format!("{name}.{}", timestamp.as_millisecond());
        self.root.join("unreadable").join(directory_name)
    }
}

pub(super) fn move_lane_dir(source: &Path, destination: &Path) -> Result<()> {
    files::create_private_dir(destination.parent().expect("a lane directory has a parent"))?;
    fs::rename(source, destination).map_err(Error::io("move", source))?;
    files::sync_parent(destination)
}

fn list_lane_names(directory: &Path) -> Result<Vec<LaneName>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        result => result
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(Error::io("list", directory))?,
    };
    let mut names: Vec<LaneName> = entries
        .iter()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    names.sort();
    Ok(names)
}
