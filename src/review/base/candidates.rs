//! Lists the branches that a branch may be merged into.
//!
//! A wrong candidate that contains the branch's commits would leave them unreviewed. So a copy of
//! the branch itself is never one, except for the default branch, and neither is a branch of a
//! contributor's remote.

use itertools::Itertools;

use super::Tip;
use crate::Result;
use crate::git::{Branch, Repo};
use crate::model::CommitId;

/// In order of priority. A remote's `HEAD` stands for the branch that it points to.
const INTEGRATION_NAMES: [&str; 5] = ["HEAD", "main", "master", "trunk", "develop"];
/// The user's own repository, and the one that it is a fork of.
const INTEGRATION_REMOTES: [&str; 2] = ["origin", "upstream"];

pub(super) struct Candidate {
    pub name: String,
    pub commit: CommitId,
    /// Why it is plausible.
    pub description: &'static str,
}

impl Candidate {
    fn new(branch: &Branch, description: &'static str) -> Self {
        let name = branch.ref_name.splitn(3, '/').last().unwrap_or_default();
        Self {
            name: name.to_owned(),
            commit: branch.commit.clone(),
            description,
        }
    }
}

/// Returns the plausible bases of `tip`, in order of priority.
pub(super) fn list_candidates(repo: &Repo, tip: Tip) -> Result<Vec<Candidate>> {
    let branches = repo.list_all_branches()?;
    let own_name = tip.ref_name.map(|ref_name| split_ref_name(ref_name).1);
    let mut integration_branches = select_integration_branches(&branches, &INTEGRATION_NAMES);
    if integration_branches.is_empty() {
        let name = repo.read_initial_branch_name()?;
        integration_branches = select_integration_branches(&branches, &[&name]);
    }
    let default_name = integration_branches.first().map(|it| get_name(it));
    let is_default = own_name.is_some() && own_name == default_name;
    let is_own_ref = |branch: &Branch| Some(branch.ref_name.as_str()) == tip.ref_name;

    let mut candidates = Vec::new();
    let own_branch = branches.iter().find(|branch| is_own_ref(branch));
    let upstream = own_branch.and_then(|own| find_branch(&branches, &own.upstream));
    if let Some(upstream) = upstream
        && (integration_branches.contains(&upstream) || is_parent_branch(repo, tip, upstream)?)
        && is_default == (Some(get_name(upstream)) == own_name)
    {
        candidates.push(Candidate::new(upstream, "the branch's upstream"));
    }
    for &branch in &integration_branches {
        if is_default != (Some(get_name(branch)) == own_name) {
            continue;
        }
        let description = if is_own_ref(branch) {
            // A shallow checkout of one commit can have any branch name.
            if repo.is_shallow() {
                continue;
            }
            "the current branch: uncommitted edits only"
        } else if Some(get_name(branch)) == default_name {
            "the default branch"
        } else {
            "an integration branch"
        };
        candidates.push(Candidate::new(branch, description));
    }
    // Taking the tip as its own base is right only if no other branch can exist.
    if candidates.is_empty()
        && own_branch.is_some()
        && !repo.is_shallow()
        && !repo.has_other_branch_or_remote()?
    {
        candidates.push(Candidate {
            name: tip.name.to_owned(),
            commit: tip.commit.clone(),
            description: "the only branch: uncommitted edits only",
        });
    }
    let unique = candidates.into_iter().unique_by(|it| it.name.clone());
    Ok(unique.collect())
}

/// Returns the branches called one of `names`: those of [`INTEGRATION_REMOTES`], or else those of
/// the only remote, or else the local ones. Commits that only a local `main` has have not landed.
fn select_integration_branches<'a>(branches: &'a [Branch], names: &[&str]) -> Vec<&'a Branch> {
    let select_in = |namespaces: &[String]| {
        let ref_names = namespaces.iter().cartesian_product(names);
        let selected = ref_names.filter_map(|(namespace, name)| {
            let branch = find_branch(branches, &format!("{namespace}/{name}"))?;
            find_branch(branches, &branch.symref_target).or(Some(branch))
        });
        selected.unique_by(|it| &it.ref_name).collect_vec()
    };
    let to_namespace = |remote| format!("refs/remotes/{remote}");
    let remotes = branches
        .iter()
        .filter_map(|branch| split_ref_name(&branch.ref_name).0);
    let only_remote = remotes.dedup().exactly_one().ok();
    [
        select_in(&INTEGRATION_REMOTES.map(to_namespace)),
        select_in(only_remote.map(to_namespace).as_slice()),
        select_in(&["refs/heads".to_owned()]),
    ]
    .into_iter()
    .find(|selected| !selected.is_empty())
    .unwrap_or_default()
}

/// Whether `upstream` is a branch that `tip` builds on, and not the copy that it is pushed to.
fn is_parent_branch(repo: &Repo, tip: Tip, upstream: &Branch) -> Result<bool> {
    let (_, own_name) = split_ref_name(tip.ref_name.unwrap_or_default());
    let upstream_name = get_name(upstream);
    let is_same_name = own_name.ends_with(upstream_name) || upstream_name.ends_with(own_name);
    Ok(!is_same_name
        && !repo.has_pushed_to(&upstream.ref_name)?
        && repo.count_commits_ahead(&upstream.commit, tip.commit)? > 0)
}

fn find_branch<'a>(branches: &'a [Branch], ref_name: &str) -> Option<&'a Branch> {
    branches.iter().find(|branch| branch.ref_name == ref_name)
}

fn get_name(branch: &Branch) -> &str {
    split_ref_name(&branch.ref_name).1
}

/// Returns the remote of a branch's `ref_name`, and its name without the remote.
fn split_ref_name(ref_name: &str) -> (Option<&str>, &str) {
    let remote_branch = ref_name.strip_prefix("refs/remotes/");
    match remote_branch.and_then(|name| name.split_once('/')) {
        Some((remote, name)) => (Some(remote), name),
        None => (None, ref_name.trim_start_matches("refs/heads/")),
    }
}
