//! Complete reviews, stored under a digest of everything that they depend on.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::denied::list_denied_paths;
use crate::git::Repo;
use crate::model::{ContentHash, FindingId, Provider, RepoPath, Reviewer, TreeId};
use crate::sys::files;
use crate::{Error, Result, Unquoted, UnquotedReason};

/// What one provider's review depends on.
pub(super) struct KeyInputs<'a> {
    pub base: Option<&'a TreeId>,
    pub tree: Option<&'a TreeId>,
    /// The role, the instructions, the schema, the deny rules and the sandbox.
    pub policy: &'a Value,
    pub provider: Provider,
    /// Identifies the model and the effort.
    pub model: &'a str,
    /// The caller's values that end a thread when they change.
    pub thread_version: &'a Value,
    /// The intent, the findings and the rest of the prompt, apart from the diff.
    pub prompt: &'a Value,
    /// The caller's values that only invalidate a response.
    pub round: &'a Value,
}

#[derive(Debug, Clone)]
pub(super) struct ReviewKeys {
    /// A thread is resumed only under the same key.
    pub thread: ContentHash,
    /// A response is replayed only under the same key.
    pub request: ContentHash,
}

impl KeyInputs<'_> {
    pub fn compute_keys(&self) -> ReviewKeys {
        let Self {
            base,
            tree,
            policy,
            provider,
            model,
            thread_version,
            prompt,
            round,
        } = self;
        let version = env!("CARGO_PKG_VERSION");
        let thread = json!([version, policy, provider, model, thread_version]);
        let thread = ContentHash::compute(thread.to_string());
        let request = ContentHash::compute(json!([thread, base, tree, prompt, round]).to_string());
        ReviewKeys { thread, request }
    }
}

/// What reviewers do not get of a diff.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Disclosure {
    pub unquoted: Vec<Unquoted>,
    /// Names the files whose added lines have a credential that is redacted.
    pub redaction_warning: Option<String>,
    /// One for each instruction file of the base that is not used.
    pub instruction_warnings: Vec<String>,
}

impl Disclosure {
    /// Returns the changed paths that a deny rule hides.
    pub fn list_denied(&self) -> Vec<RepoPath> {
        list_denied_paths(&self.unquoted)
    }

    /// Whether a fetch would change the diff of the same trees.
    pub(super) fn has_unfetched_content(&self) -> bool {
        self.unquoted.iter().any(|unquoted| {
            matches!(
                unquoted.reason,
                UnquotedReason::LfsUnavailable | UnquotedReason::SubmoduleUnavailable
            )
        })
    }
}

/// One shard's response.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ShardResponse {
    pub reviewer: Reviewer,
    pub value: Value,
    /// The open findings that this response may resolve.
    pub finding_ids: Vec<FindingId>,
}

impl ShardResponse {
    /// Makes the paths below `root` relative, so that they are valid in any checkout of the tree.
    pub fn strip_root(mut self, root: &Path) -> Self {
        remove_from_strings(&mut self.value, &format!("{}/", root.display()));
        self
    }
}

fn remove_from_strings(value: &mut Value, pattern: &str) {
    let remove = |child| remove_from_strings(child, pattern);
    match value {
        Value::String(text) => *text = text.replace(pattern, ""),
        Value::Array(items) => items.iter_mut().for_each(remove),
        Value::Object(members) => members.values_mut().for_each(remove),
        _ => {}
    }
}

/// One provider's complete review.
#[derive(Serialize, Deserialize)]
pub(super) struct CacheEntry {
    pub responses: Vec<ShardResponse>,
    pub disclosure: Disclosure,
}

pub(super) struct ResponseCache {
    pub directory: PathBuf,
}

impl ResponseCache {
    pub fn new(repo: &Repo) -> Self {
        Self {
            directory: repo.state_dir().join("reviews/cache"),
        }
    }

    /// Returns `None` if the entry is missing or malformed.
    pub fn load(&self, key: &ContentHash) -> Result<Option<CacheEntry>> {
        let bytes = files::read_optional(&self.get_path(key))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    pub fn store(&self, key: &ContentHash, entry: &CacheEntry) -> Result<()> {
        files::create_private_dir(&self.directory)?;
        let json = serde_json::to_vec(entry).expect("a cache entry is serializable");
        files::write_atomic_no_sync(&self.get_path(key), &[&json])
    }

    pub fn remove(&self, key: &ContentHash) -> Result<()> {
        let path = self.get_path(key);
        match std::fs::remove_file(&path) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(Error::io("remove", &path)(error))
            }
            _ => Ok(()),
        }
    }

    fn get_path(&self, key: &ContentHash) -> PathBuf {
        self.directory.join(format!("{key}.json"))
    }
}
