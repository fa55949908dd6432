//! The stored state of the reviewers of one lane or branch: their shards, threads and calls.
//!
//! A shard's state is removed before its call starts, and stored again when a response arrives. So
//! after a kill, no thread is assumed to have a prompt that it may not have received.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cache::ShardResponse;
use super::prompt::SentSections;
use super::shard::{Boundary, ShardId};
use crate::git::Repo;
use crate::model::{
    CallRecord, ContentHash, FindingId, LaneName, Provider, RepoPath, Reviewer, ThreadId, TreeId,
    Usage,
};
use crate::provider::{self, CallCheckpoint};
use crate::router::{self, schema::Schema};
use crate::store::Store;
use crate::sys::files;
use crate::sys::lock::{Lock, LockMode};
use crate::{Context, Error, Progress, Result};

const STATE_FILE: &str = "state.json";
const CALLS_DIR: &str = "calls";

/// The series of reviews that share threads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ThreadScope {
    Lane(LaneName),
    /// A branch, with the part of it that is reviewed.
    Branch(String),
    /// One request, whose threads are not stored.
    Request(ContentHash),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ScopeState {
    pub scope: Option<ThreadScope>,
    /// The git branch without which the threads are of no use.
    pub branch: Option<String>,
    pub providers: BTreeMap<Provider, ProviderState>,
    /// The calls that the caller may not have recorded.
    pub calls: Vec<StartedCall>,
    /// The threads that cannot be resumed, and have not been deleted yet.
    pub retired_threads: Vec<(Provider, ThreadId)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ProviderState {
    pub thread_key: ContentHash,
    pub boundaries: Vec<Boundary>,
    pub shards: BTreeMap<ShardId, ShardState>,
}

/// A shard's last response, and what its thread had received by then.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ShardState {
    pub input: ShardInput,
    pub response: ShardResponse,
    pub thread: Option<ThreadId>,
    /// The usage that the last call reported, which may be the thread's total.
    pub reported_usage: Option<Usage>,
}

/// Everything that a shard's thread has received.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ShardInput {
    pub request_key: ContentHash,
    pub base: Option<TreeId>,
    pub tree: Option<TreeId>,
    pub slices: BTreeMap<RepoPath, SentSlice>,
    pub sections: SentSections,
    /// A hash of each line of the list of changed paths.
    pub path_line_hashes: Vec<u64>,
    /// The paths that the last response had to list in `reviewed_paths`.
    pub required_paths: Vec<RepoPath>,
    /// Whether the last prompt numbered `required_paths`, starting from `#1`.
    #[serde(default)]
    pub has_numbered_paths: bool,
    pub prompt_bytes: usize,
    pub prompt_count: usize,
    /// Present until the subject is known to have been unchanged during the last call.
    pub unverified_ctimes: Option<CtimeDigest>,
}

impl ShardInput {
    /// Replaces each number in the `reviewed_paths` of `response` by the path that it stands for.
    pub fn expand_path_numbers(&self, response: &mut Value) {
        let Some(Value::Array(claims)) = response.get_mut("reviewed_paths") else {
            return;
        };
        if !self.has_numbered_paths {
            return;
        }
        let mut paths_by_claim = BTreeMap::new();
        for (number, path) in std::iter::zip(1_usize.., &self.required_paths) {
            let path = path.to_string();
            for claim in [
                format!("{number}"),
                format!("#{number}"),
                format!("#{number} {path}"),
            ] {
                paths_by_claim.insert(claim, path.clone());
            }
        }
        // A file may be named like a number.
        for path in &self.required_paths {
            paths_by_claim.remove(&path.to_string());
        }
        for claim in claims {
            if let Some(path) = claim.as_str().and_then(|text| paths_by_claim.get(text)) {
                *claim = path.as_str().into();
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SentSlice {
    pub hash: ContentHash,
    /// The bytes of the file's patch, unless the slice is all of it.
    pub range: Option<Range<usize>>,
    /// The path that the file was renamed or copied from.
    pub old_path: Option<RepoPath>,
    /// Whether it is the whole patch of a regular file, with nothing omitted.
    pub is_plain: bool,
}

/// The ctimes of the unquoted files in one checkout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct CtimeDigest {
    pub root: ContentHash,
    pub ctimes: ContentHash,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StartedCall {
    /// Names the call's checkpoint.
    pub id: ContentHash,
    pub provider: Provider,
    /// The caller's number for the review.
    pub seq: usize,
    /// The part of the reported usage that belongs to earlier calls.
    pub earlier_usage: Usage,
    /// `None` once the call's result has been applied.
    pub pending: Option<PendingShard>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PendingShard {
    pub id: ShardId,
    pub input: ShardInput,
    pub finding_ids: Vec<FindingId>,
    pub resumed_thread: Option<ThreadId>,
}

/// The directory of one [`ThreadScope`].
pub(super) struct ScopeStore {
    pub directory: PathBuf,
    lock_path: PathBuf,
}

impl ScopeStore {
    pub fn new(repo: &Repo, scope: &ThreadScope) -> Self {
        let hash =
            ContentHash::compute(serde_json::to_vec(scope).expect("a scope is serializable"));
        // A lock file is never deleted, so requests share a bounded number of them.
        let lock_name = match scope {
            ThreadScope::Request(_) => format!("{hash:.2}"),
            _ => format!("{hash:.24}"),
        };
        Self {
            directory: get_scopes_dir(repo).join(format!("{hash:.24}")),
            lock_path: Store::new(repo.state_dir()).get_lock_path("review", &lock_name),
        }
    }

    pub fn try_lock(&self) -> Result<Option<Lock>> {
        Lock::try_acquire(&self.lock_path, LockMode::Exclusive)
    }

    /// Waits up to `timeout` for another review in this scope, whose responses may then be reused.
    pub fn acquire_lock(&self, context: &Context, timeout: Duration) -> Result<Lock> {
        if let Some(lock) = self.try_lock()? {
            return Ok(lock);
        }
        let note = "waiting for another review of this change to finish";
        context.report(Progress::Note(note.to_owned()));
        let cancellation = &context.cancellation;
        Lock::acquire(&self.lock_path, LockMode::Exclusive, timeout, cancellation)?.ok_or_else(
            || {
                Error::input(
                    format!(
                        "timed out after {} s waiting for another review of this change",
                        timeout.as_secs()
                    ),
                    "run the command again when that review has finished",
                )
            },
        )
    }

    pub fn save(&self, state: &ScopeState) -> Result<()> {
        files::create_private_dir(&self.directory.join(CALLS_DIR))?;
        let json = serde_json::to_vec(state).expect("the state is serializable");
        files::write_atomic_no_sync(&self.directory.join(STATE_FILE), &[&json])
    }

    pub fn get_checkpoint_prefix(&self, call_id: &ContentHash) -> PathBuf {
        self.directory.join(CALLS_DIR).join(call_id.as_str())
    }

    fn read_checkpoint(&self, call: &StartedCall) -> Result<Option<CallCheckpoint>> {
        CallCheckpoint::read(&self.get_checkpoint_prefix(&call.id), call.provider)
    }

    /// Applies the calls that a killed command left in `state`. A response that had arrived is
    /// retained if it fits `schema`. Its thread is not, since the provider may not have stored it.
    pub fn recover_calls(&self, state: &mut ScopeState, schema: Option<&Value>) -> Result<()> {
        for call in std::mem::take(&mut state.calls) {
            let checkpoint = self.read_checkpoint(&call)?;
            let Some(pending) = call.pending else {
                continue;
            };
            let thread = checkpoint.as_ref().and_then(CallCheckpoint::get_thread);
            state.retire_thread(call.provider, pending.resumed_thread.or(thread));
            if let Some(checkpoint) = checkpoint
                && let Some(schema) = schema
                && let Some(mut value) = decode_response(&checkpoint, schema)
                && let Some(provider_state) = state.providers.get_mut(&call.provider)
            {
                pending.input.expand_path_numbers(&mut value);
                let shard = ShardState {
                    input: pending.input,
                    response: ShardResponse {
                        reviewer: to_reviewer(call.provider, Some(&checkpoint.call)),
                        value,
                        finding_ids: pending.finding_ids,
                    },
                    thread: None,
                    reported_usage: None,
                };
                provider_state.shards.insert(pending.id, shard);
            }
        }
        Ok(())
    }

    /// Saves `state` without its calls, and deletes their checkpoints and the retired threads.
    pub fn clean_up(&self, context: &Context, state: &mut ScopeState) -> Result<()> {
        state.calls.clear();
        state.delete_retired_threads(context);
        self.save(state)?;
        let calls_directory = self.directory.join(CALLS_DIR);
        // A remaining checkpoint is never read again.
        let _ = std::fs::remove_dir_all(calls_directory);
        Ok(())
    }
}

impl ScopeState {
    /// Returns an empty state if the file is missing or malformed. Reviews then start anew.
    pub fn load(directory: &Path) -> Result<Self> {
        let bytes = files::read_optional(&directory.join(STATE_FILE))?;
        let state = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Ok(state.unwrap_or_default())
    }

    pub fn retire_thread(&mut self, provider: Provider, thread: Option<ThreadId>) {
        self.retired_threads
            .extend(thread.map(|thread| (provider, thread)));
    }

    /// Removes the shards of `provider` that satisfy `predicate`, and retires their threads.
    pub fn discard_shards(
        &mut self,
        provider: Provider,
        mut predicate: impl FnMut(ShardId, &ShardState) -> bool,
    ) {
        let Some(state) = self.providers.get_mut(&provider) else {
            return;
        };
        let discarded = state
            .shards
            .extract_if(.., |id, shard| predicate(*id, shard));
        self.retired_threads
            .extend(discarded.filter_map(|(_, shard)| Some((provider, shard.thread?))));
    }

    /// A thread whose deletion fails stays in the list, for the next review or `prune`.
    pub fn delete_retired_threads(&mut self, context: &Context) {
        self.retired_threads.retain(|(provider, thread)| {
            provider::delete_thread(context, *provider, thread).is_err()
        });
    }
}

pub(super) fn get_scopes_dir(repo: &Repo) -> PathBuf {
    repo.state_dir().join("reviews/threads")
}

/// Returns each call of the last review in `scope`, with that review's `seq`, unless the review
/// finished. The caller may have recorded them already.
pub(crate) fn list_interrupted_calls(
    repo: &Repo,
    scope: &ThreadScope,
) -> Result<Vec<(usize, CallRecord)>> {
    let store = ScopeStore::new(repo, scope);
    let mut calls = Vec::new();
    for call in ScopeState::load(&store.directory)?.calls {
        if let Some(checkpoint) = store.read_checkpoint(&call)? {
            calls.push((
                call.seq,
                subtract_usage(checkpoint.call, call.earlier_usage),
            ));
        }
    }
    Ok(calls)
}

/// Returns `call` with its own usage, where it reports a total that includes `earlier_usage`.
pub(super) fn subtract_usage(call: CallRecord, earlier_usage: Usage) -> CallRecord {
    CallRecord {
        usage: call.usage.map(|usage| usage.saturating_sub(earlier_usage)),
        ..call
    }
}

pub(super) fn to_reviewer(provider: Provider, call: Option<&CallRecord>) -> Reviewer {
    Reviewer::Model {
        provider,
        model: call.and_then(|call| call.model.clone()),
        effort: call.map(|call| call.effort.clone()),
    }
}

fn decode_response(checkpoint: &CallCheckpoint, schema: &Value) -> Option<Value> {
    let value = router::parse_response(checkpoint.response.as_ref()?).ok()?;
    let adapted = Schema::new(schema)
        .ok()?
        .adapt(checkpoint.call.provider)
        .ok()?;
    adapted.restore(value).ok()
}
