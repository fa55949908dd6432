//! Finds the revision that a change is reviewed against.

mod candidates;

use itertools::Itertools;

use self::candidates::{Candidate, list_candidates};
use crate::git::{Head, Repo};
use crate::model::{Base, CommitId, TreeId};
use crate::sys::process::map_in_parallel;
use crate::{Error, Result, text};

const UNCOMMITTED_HINT: &str = "`--base HEAD` reviews only uncommitted edits";

/// Where a branch left its base.
pub(crate) struct ForkPoint {
    /// The base's name, for display.
    pub name: String,
    /// Why that is the base, as a noun phrase.
    pub reason: String,
    pub base: Base,
    /// The messages of the commits since `base`, oldest first.
    pub messages: Vec<String>,
}

/// The end of the history that is reviewed.
#[derive(Clone, Copy)]
pub(crate) struct Tip<'a> {
    /// Its name in messages.
    pub name: &'a str,
    pub commit: &'a CommitId,
    /// The full name of its branch.
    pub ref_name: Option<&'a str>,
}

impl ForkPoint {
    /// Like [`Self::find`], for what is checked out.
    pub fn find_for_head(repo: &Repo, head: &Head, requested: Option<&str>) -> Result<Self> {
        let Some(commit) = &head.commit else {
            return match requested {
                Some(name) => Err(build_unrelated_error("HEAD", name)),
                None => Ok(Self::from_empty_tree(repo, "there is no commit yet")),
            };
        };
        let ref_name = head.branch.as_ref().map(|it| format!("refs/heads/{it}"));
        let tip = Tip {
            name: "HEAD",
            commit,
            ref_name: ref_name.as_deref(),
        };
        Self::find(repo, tip, requested)
    }

    /// Finds where `tip` left `requested`, or else the nearest integration branch.
    pub fn find(repo: &Repo, tip: Tip, requested: Option<&str>) -> Result<Self> {
        let Some(name) = requested else {
            let (candidate, reason) = infer_base(repo, tip)?;
            return Self::from_commit(repo, tip, &candidate.name, &candidate.commit, &reason);
        };
        let (commit, _) = resolve_revision(repo, name)?;
        Self::from_commit(repo, tip, name, &commit, "as requested")
    }

    /// Finds where `tip` left `commit`, which the user knows as `name`.
    pub fn from_commit(
        repo: &Repo,
        tip: Tip,
        name: &str,
        commit: &CommitId,
        reason: &str,
    ) -> Result<Self> {
        let divergence = repo.read_divergence(Some(commit), tip.commit)?;
        let merge_base = divergence
            .merge_base
            .ok_or_else(|| build_unrelated_error(tip.name, name))?;
        let (commit, tree) = resolve_revision(repo, merge_base.as_str())?;
        Ok(Self {
            name: text::collapse_whitespace(name),
            reason: text::collapse_whitespace(reason),
            base: Base {
                commit: Some(commit),
                tree,
            },
            messages: divergence.messages,
        })
    }

    /// Returns the base of a history that starts at its root.
    pub fn from_empty_tree(repo: &Repo, reason: &str) -> Self {
        Self {
            name: "an empty repository".to_owned(),
            reason: reason.to_owned(),
            base: Base {
                commit: None,
                tree: repo.empty_tree(),
            },
            messages: Vec::new(),
        }
    }
}

/// Returns the commit that the user's `revision` names, and its tree.
pub(crate) fn resolve_revision(repo: &Repo, revision: &str) -> Result<(CommitId, TreeId)> {
    repo.resolve_commit(revision)?.ok_or_else(|| {
        let name = text::collapse_whitespace(revision);
        let hint = if repo.context().cwd.join(revision).exists() {
            "choose a revision from `git branch --all`; a path goes after `--`"
        } else {
            "choose a revision from `git branch --all`"
        };
        Error::input(format!("`{name}` names no commit"), hint)
    })
}

/// Returns the candidate that leaves the fewest commits of `tip` to review, and the reason.
fn infer_base(repo: &Repo, tip: Tip) -> Result<(Candidate, String)> {
    let mut candidates = list_candidates(repo, tip)?;
    if candidates.is_empty() {
        return Err(build_no_base_error(repo));
    }
    if candidates.iter().map(|it| &it.commit).all_equal() {
        let candidate = candidates.swap_remove(0);
        let reason = candidate.description.to_owned();
        return Ok((candidate, reason));
    }
    let commit_counts = map_in_parallel(&candidates, |candidate| {
        repo.count_commits_ahead(&candidate.commit, tip.commit)
    });
    let commit_counts: Vec<_> = commit_counts.into_iter().try_collect()?;
    let nearest_index = commit_counts.iter().position_min().unwrap_or_default();
    let names = candidates.iter().map(|it| &it.name).join(", ");
    let reason = format!("the nearest of {names}");
    Ok((candidates.swap_remove(nearest_index), reason))
}

fn build_no_base_error(repo: &Repo) -> Error {
    if repo.is_shallow() {
        return Error::input(
            "could not tell which branch is the base in this shallow clone",
            format!(
                "run `git fetch --unshallow` (in GitHub Actions, check out with \
                 `fetch-depth: 0`), or pass `--base REF`; {UNCOMMITTED_HINT}"
            ),
        );
    }
    Error::input(
        "could not tell which branch is the base",
        format!("name it with `--base BRANCH`; {UNCOMMITTED_HINT}"),
    )
}

fn build_unrelated_error(tip_name: &str, base_name: &str) -> Error {
    let cause = format!("{tip_name} and {base_name} have no commit in common");
    Error::input(
        text::collapse_whitespace(&cause),
        "in a shallow clone, run `git fetch --unshallow`; otherwise pass `--base REF`",
    )
}
