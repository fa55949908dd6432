//! Resolves the options to the change that is reviewed.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Options;
use crate::git::{Head, Repo};
use crate::model::{Change, CommitId, RepoPath, TreeId};
use crate::review::{ForkPoint, Tip, resolve_revision};
use crate::sys::process::run_in_parallel;
use crate::{Context, Error, Result, config, text};

/// The commit messages are repeated in every shard's prompt, so their size is limited.
const MAX_MESSAGES_BYTES: usize = 16_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TargetKind {
    Worktree,
    Staged,
    Revision,
}

pub(super) struct Target {
    pub kind: TargetKind,
    /// What the output calls it.
    pub name: String,
    pub fork: ForkPoint,
    /// The last commit of the change, and its branch if that is checked out.
    pub head: Head,
    /// The whole result of the change.
    pub tree: TreeId,
    /// `tree` without the changes that the pathspecs exclude.
    pub reviewed_tree: TreeId,
    /// The difference from the base to `reviewed_tree`.
    pub change: Change,
    /// Whether the worktree has `tree`, so that checks can run there.
    pub is_in_worktree: bool,
    /// The untracked files that are not in `tree`, because they look like credentials.
    pub secret_files: BTreeSet<RepoPath>,
    /// `secret_files`, twogate's output files and the nested worktrees.
    pub excluded_paths: BTreeSet<RepoPath>,
    /// The purpose of the change.
    pub intent: String,
}

impl Target {
    pub fn resolve(context: &Context, repo: &Repo, options: &Options) -> Result<Self> {
        let base = options.base.as_deref();
        let mut target = match &options.revision {
            Some(_) if options.staged => {
                return Err(Error::input(
                    "a revision and `--staged` name different changes",
                    "pass one of them",
                ));
            }
            Some(revision) => Self::resolve_revision(repo, revision, base)?,
            None if options.staged => Self::resolve_staged(context, repo, base)?,
            None => Self::resolve_worktree(repo, base)?,
        };
        let base_tree = &target.fork.base.tree;
        if !options.pathspecs.is_empty() {
            target.reviewed_tree =
                repo.select_changes(base_tree, &target.tree, &options.pathspecs)?;
        }
        let (change, prefetch_result) = run_in_parallel(
            || repo.diff_trees(base_tree, &target.reviewed_tree),
            || config::prefetch_policy_files(repo, base_tree),
        );
        prefetch_result?;
        target.change = change?;
        target.intent = target.build_intent(options);
        Ok(target)
    }

    fn new(kind: TargetKind, name: &str, fork: ForkPoint, head: Head, tree: TreeId) -> Self {
        Self {
            kind,
            name: text::collapse_whitespace(name),
            fork,
            head,
            reviewed_tree: tree.clone(),
            tree,
            change: Change::default(),
            is_in_worktree: false,
            secret_files: BTreeSet::new(),
            excluded_paths: BTreeSet::new(),
            intent: String::new(),
        }
    }

    fn resolve_worktree(repo: &Repo, base: Option<&str>) -> Result<Self> {
        let head = repo.read_head()?;
        let (fork, snapshot) = run_in_parallel(
            || ForkPoint::find_for_head(repo, &head, base),
            || repo.take_snapshot(&BTreeSet::new()),
        );
        let fork = fork?;
        let snapshot =
            snapshot?.map_err(|paths| Error::input(paths.to_string(), paths.format_hint()))?;
        let name = "the working tree";
        Ok(Self {
            is_in_worktree: true,
            secret_files: snapshot.secret_files,
            excluded_paths: snapshot.excluded_paths,
            ..Self::new(TargetKind::Worktree, name, fork, head, snapshot.tree)
        })
    }

    fn resolve_staged(context: &Context, repo: &Repo, base: Option<&str>) -> Result<Self> {
        let head = repo.read_head()?;
        let fork = match (base, &head.commit) {
            (None, Some(commit)) => {
                let reason = "the parent of the next commit";
                ForkPoint::from_commit(repo, build_tip("HEAD", commit), "HEAD", commit, reason)?
            }
            _ => ForkPoint::find_for_head(repo, &head, base)?,
        };
        // For `git commit -a` and `git commit PATH`, git gives its hooks a temporary index.
        let index_file = context.env.get("GIT_INDEX_FILE");
        let tree = repo.write_staged_tree(index_file)?.ok_or_else(|| {
            Error::input(
                "the index has unresolved conflicts",
                "resolve the paths that `git status` lists as unmerged, and `git add` them",
            )
        })?;
        let mut target = Self::new(TargetKind::Staged, "the index", fork, head, tree);
        if let Ok(snapshot) = repo.take_snapshot(&BTreeSet::new())?
            && snapshot.tree == target.tree
        {
            target.is_in_worktree = true;
            target.secret_files = snapshot.secret_files;
            target.excluded_paths = snapshot.excluded_paths;
        }
        Ok(target)
    }

    /// A branch is reviewed from where it left its base, and any other revision is one commit.
    fn resolve_revision(repo: &Repo, revision: &str, base: Option<&str>) -> Result<Self> {
        let (base, tip_name) = match split_range(revision) {
            Some(_) if base.is_some() => {
                return Err(Error::input(
                    "a range already names its base",
                    "drop `--base`, or pass only the end of the range",
                ));
            }
            Some((start, end)) => (Some(start), end),
            None => (base, revision),
        };
        let (commit, tree) = resolve_revision(repo, tip_name)?;
        let mut ref_name = None;
        if base.is_none() && !["HEAD", "@"].contains(&tip_name) {
            ref_name = repo.resolve_branch_name(tip_name)?;
        }
        let tip = Tip {
            ref_name: ref_name.as_deref(),
            ..build_tip(tip_name, &commit)
        };
        let fork = if base.is_some() || ref_name.is_some() {
            ForkPoint::find(repo, tip, base)?
        } else {
            find_parent(repo, tip)?
        };
        let head = Head {
            commit: Some(commit),
            tree: tree.clone(),
            branch: None,
        };
        Ok(Self::new(TargetKind::Revision, tip_name, fork, head, tree))
    }

    pub fn require_change(&self, options: &Options) -> Result<()> {
        if !self.change.is_empty() {
            return Ok(());
        }
        let base = &self.fork.name;
        if self.tree != self.fork.base.tree {
            let pathspecs = text::collapse_whitespace(&options.pathspecs.join(" "));
            return Err(Error::input(
                format!("nothing to review: no path that differs from {base} matches {pathspecs}"),
                "correct the pathspec, which is relative to the current directory",
            ));
        }
        let hint = match self.kind {
            TargetKind::Worktree => "name an earlier base, as in `twogate validate --base HEAD~1`",
            TargetKind::Staged => "stage the change with `git add`, or drop `--staged`",
            TargetKind::Revision => "name a range, as in `twogate validate HEAD~1..HEAD`",
        };
        let cause = format!("nothing to review: nothing differs from {base}");
        Err(Error::input(cause, hint))
    }

    /// Says that the diff is only a part of the change, if it is.
    pub fn describe_selection(&self, options: &Options) -> Option<String> {
        // The tree's id keeps a stored response from outliving the rest of the change.
        (self.reviewed_tree != self.tree).then(|| {
            text::strip_control_codes(&format!(
                "The diff is only the part of the change that matches {}. The working tree ({}) \
                 has all of it.",
                options.pathspecs.join(" "),
                self.tree
            ))
        })
    }

    fn build_intent(&self, options: &Options) -> String {
        let mut sections = Vec::from_iter(options.message.clone());
        sections.extend(format_messages(&self.fork.messages));
        let intent = text::strip_control_codes(&sections.join("\n\n"));
        intent.trim().to_owned()
    }
}

fn build_tip<'a>(name: &'a str, commit: &'a CommitId) -> Tip<'a> {
    Tip {
        name,
        commit,
        ref_name: None,
    }
}

/// Splits `A..B` or `A...B`. As in git, an omitted side is HEAD.
fn split_range(revision: &str) -> Option<(&str, &str)> {
    // The rest of `:/text` is a pattern.
    if revision.starts_with(":/") {
        return None;
    }
    let sides = revision
        .split_once("...")
        .or_else(|| revision.split_once(".."))?;
    let sides = <[&str; 2]>::from(sides).map(|side| if side.is_empty() { "HEAD" } else { side });
    Some(sides.into())
}

fn find_parent(repo: &Repo, tip: Tip) -> Result<ForkPoint> {
    if let Some((parent, _)) = repo.resolve_commit(&format!("{}^", tip.commit))? {
        let name = format!("{parent:.12}");
        return ForkPoint::from_commit(repo, tip, &name, &parent, "the commit's parent");
    }
    if repo.is_shallow() {
        return Err(Error::input(
            format!("this shallow clone lacks the parent of {:.12}", tip.commit),
            "run `git fetch --unshallow`",
        ));
    }
    Ok(ForkPoint {
        messages: repo.read_divergence(None, tip.commit)?.messages,
        ..ForkPoint::from_empty_tree(repo, "the commit has no parent")
    })
}

/// Lists `messages`. Above [`MAX_MESSAGES_BYTES`] it drops their bodies, and then the last ones.
fn format_messages(messages: &[String]) -> Option<String> {
    if messages.is_empty() {
        return None;
    }
    let mut list = messages.iter().map(|it| format!("- {it}")).join("\n\n");
    if list.len() > MAX_MESSAGES_BYTES {
        let subjects = messages.iter().filter_map(|it| it.lines().next());
        list = subjects.map(|subject| format!("- {subject}")).join("\n");
    }
    if list.len() > MAX_MESSAGES_BYTES {
        list.truncate(list.floor_char_boundary(MAX_MESSAGES_BYTES));
        list.push_str(" [the rest is omitted]");
    }
    Some(format!("Commit messages, oldest first:\n\n{list}"))
}

#[test]
fn format_messages_drops_bodies_and_then_subjects_above_limit() {
    let format_repeated = |count| format_messages(&vec!["Subject\n\nBody".to_owned(); count]);
    assert_eq!(format_repeated(0), None);
    assert!(format_repeated(2).unwrap().ends_with("- Subject\n\nBody"));
    assert!(format_repeated(1000).unwrap().ends_with("- Subject"));
    let truncated = format_repeated(5000).unwrap();
    assert!(truncated.ends_with("omitted]") && truncated.len() < MAX_MESSAGES_BYTES + 100);
}
