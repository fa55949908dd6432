//! Bounds the response cache, and deletes the reviewer threads that no review will resume.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::cache::ResponseCache;
use super::thread::{ScopeState, ScopeStore, ThreadScope, get_scopes_dir};
use crate::git::Repo;
use crate::model::{LaneName, TreeId};
use crate::{Error, Result};

const CACHE_RETENTION: Duration = Duration::from_hours(30 * 24);
const MAX_CACHE_BYTES: u64 = 16 << 20;
/// How long the threads of a branch are retained after its last review.
const THREAD_RETENTION: Duration = Duration::from_hours(14 * 24);

/// What `prune` removed of the stored reviews.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct PrunedReviews {
    /// The number of cached reviews.
    pub response_count: usize,
    /// The number of reviewer threads.
    pub thread_count: usize,
}

struct DirectoryEntry {
    path: PathBuf,
    age: Duration,
    byte_count: u64,
}

/// Removes old cache entries, and the threads of closed lanes and of deleted or idle branches.
pub(crate) fn prune_reviews(
    repo: &Repo,
    is_lane_open: impl Fn(&LaneName) -> bool,
    dry_run: bool,
) -> Result<PrunedReviews> {
    let mut pruned = PrunedReviews::default();
    let mut entries = list_entries(&ResponseCache::new(repo).directory);
    entries.sort_by_key(|entry| (entry.age, Reverse(entry.byte_count)));
    let mut total_bytes = 0;
    for entry in entries {
        total_bytes += entry.byte_count;
        if entry.age > CACHE_RETENTION || total_bytes > MAX_CACHE_BYTES {
            pruned.response_count += 1;
            if !dry_run {
                fs::remove_file(&entry.path).map_err(Error::io("remove", &entry.path))?;
            }
        }
    }
    for entry in list_entries(&get_scopes_dir(repo)) {
        let state = ScopeState::load(&entry.path)?;
        let is_idle = entry.age > THREAD_RETENTION;
        let is_obsolete = match (&state.scope, &state.branch) {
            (Some(ThreadScope::Lane(name)), _) => !is_lane_open(name),
            (_, Some(branch)) => is_idle || repo.find_branch_tip(branch)?.is_none(),
            _ => is_idle,
        };
        if let Some(scope) = &state.scope {
            pruned.thread_count += prune_scope(repo, scope, is_obsolete, dry_run)?;
        } else if is_obsolete && !dry_run {
            fs::remove_dir_all(&entry.path).map_err(Error::io("remove", &entry.path))?;
        }
    }
    Ok(pruned)
}

/// Returns the number of deleted threads. A scope in which a review is running is skipped.
fn prune_scope(
    repo: &Repo,
    scope: &ThreadScope,
    is_obsolete: bool,
    dry_run: bool,
) -> Result<usize> {
    let store = ScopeStore::new(repo, scope);
    let Some(_lock) = store.try_lock()? else {
        return Ok(0);
    };
    let mut state = ScopeState::load(&store.directory)?;
    if is_obsolete {
        store.recover_calls(&mut state, None)?;
        for provider in state.providers.keys().copied().collect::<Vec<_>>() {
            state.discard_shards(provider, |_, _| true);
        }
    }
    let thread_count = state.retired_threads.len();
    if dry_run {
        return Ok(thread_count);
    }
    state.delete_retired_threads(repo.context());
    if is_obsolete && state.retired_threads.is_empty() {
        fs::remove_dir_all(&store.directory).map_err(Error::io("remove", &store.directory))?;
    } else if thread_count > 0 {
        store.save(&state)?;
    }
    Ok(thread_count - state.retired_threads.len())
}

/// Returns the trees that stored threads have reviewed, from which their next prompts are computed.
pub(crate) fn list_reviewed_trees(repo: &Repo) -> Result<Vec<TreeId>> {
    let mut trees = Vec::new();
    for entry in list_entries(&get_scopes_dir(repo)) {
        let providers = ScopeState::load(&entry.path)?.providers.into_values();
        let shards = providers.flat_map(|provider| provider.shards.into_values());
        trees.extend(shards.filter_map(|shard| shard.thread.and(shard.input.tree)));
    }
    Ok(trees)
}

fn list_entries(directory: &Path) -> Vec<DirectoryEntry> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some(DirectoryEntry {
            path: entry.path(),
            age: metadata.modified().ok()?.elapsed().unwrap_or_default(),
            byte_count: metadata.len(),
        })
    };
    entries.filter_map(describe).collect()
}
