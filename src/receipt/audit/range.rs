//! Parses an audit's range and loads its commits.

use std::collections::HashMap;
use std::thread;

use crate::git::{Commit, RemoteCommits, Repo};
use crate::model::{Change, CommitId};
use crate::sys::files;
use crate::{Error, Result};

pub struct CommitRange {
    /// Parents come first, and the tip is last.
    pub commits: Vec<Commit>,
    /// Has a key for exactly the commits whose author is audited.
    pub subjects: HashMap<CommitId, String>,
    /// The change from the merge base to the tip. `None` for a range without a merge, where it
    /// equals the sum of the commits.
    pub net_change: Option<Change>,
}

impl CommitRange {
    pub fn load(repo: &Repo, range: &str, author_patterns: &[String]) -> Result<Self> {
        let (base, tip) = resolve_endpoints(repo, range)?;
        thread::scope(|scope| {
            let subject_loader =
                scope.spawn(|| repo.list_commit_subjects(base.as_ref(), &tip, author_patterns));
            let commits = repo.list_commits(
                std::slice::from_ref(&tip),
                base.as_slice(),
                RemoteCommits::Include,
            )?;
            let subjects = subject_loader
                .join()
                .expect("list_commit_subjects does not panic")?;
            ensure_complete_history(repo, &commits)?;
            let net_change = compute_net_change(repo, base.as_ref(), &commits)?;
            Ok(Self {
                commits,
                subjects,
                net_change,
            })
        })
    }
}

/// Returns the base and the tip.
fn resolve_endpoints(repo: &Repo, range: &str) -> Result<(Option<CommitId>, CommitId)> {
    match range.split_once("...").or(range.split_once("..")) {
        // Git reads an empty base as HEAD, so an unset variable in CI would pass as an empty range.
        Some(("", _)) => Err(Error::input(
            format!("the range {range:?} has no base"),
            "name one, as in `twogate audit origin/main..HEAD`",
        )),
        Some((base, tip)) => Ok((
            Some(resolve_revision(repo, base)?),
            resolve_revision(repo, tip)?,
        )),
        None => Ok((None, resolve_revision(repo, range)?)),
    }
}

fn resolve_revision(repo: &Repo, revision: &str) -> Result<CommitId> {
    let effective_revision = if revision.is_empty() {
        "HEAD"
    } else {
        revision
    };
    if let Some((commit, _)) = repo.resolve_commit(effective_revision)? {
        return Ok(commit);
    }
    if repo.common_dir().join("shallow").exists() {
        let cause = format!("this shallow clone has no commit {revision:?}");
        return Err(build_shallow_error(&cause));
    }
    Err(Error::input(
        format!("{revision:?} is not a commit"),
        "fetch it, or give a range such as `twogate audit origin/main..HEAD`",
    ))
}

/// A boundary commit of a shallow clone appears to have no parent and to add every file.
fn ensure_complete_history(repo: &Repo, commits: &[Commit]) -> Result<()> {
    let boundaries = files::read_optional(&repo.common_dir().join("shallow"))?.unwrap_or_default();
    let boundaries = String::from_utf8_lossy(&boundaries);
    let boundary = commits
        .iter()
        .find(|commit| commit.parents.is_empty() && boundaries.contains(commit.id.as_str()));
    match boundary {
        Some(commit) => Err(build_shallow_error(&format!(
            "this shallow clone lacks the history before {:.12}",
            commit.id
        ))),
        None => Ok(()),
    }
}

fn build_shallow_error(cause: &str) -> Error {
    Error::input(
        cause,
        "run `git fetch --unshallow`; in GitHub Actions, check out with `fetch-depth: 0`",
    )
}

fn compute_net_change(
    repo: &Repo,
    base: Option<&CommitId>,
    commits: &[Commit],
) -> Result<Option<Change>> {
    let Some(tip) = commits.last() else {
        return Ok(None);
    };
    if commits.iter().all(|commit| commit.parents.len() < 2) {
        return Ok(None);
    }
    let base_tree = if let Some(base) = base
        && let Some(merge_base) = repo.find_merge_base(base, &tip.id)?
        && let Some((_, tree)) = repo.resolve_commit(merge_base.as_str())?
    {
        tree
    } else {
        repo.empty_tree()
    };
    repo.diff_trees(&base_tree, &tip.tree).map(Some)
}
