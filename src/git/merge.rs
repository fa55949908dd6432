//! Merges trees without a worktree, and moves a worktree and its branch to the result.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use itertools::Itertools;

use super::plumbing::build_output_error;
use super::{GitCommand, Repo, parse_id, split_nul};
use crate::model::{BlobId, CommitId, FileVersion, RepoPath, TreeId};
use crate::{Error, Result, text};

/// The message of a rebase's reflog entry and of its internal commits.
const REBASE_MESSAGE: &str = "twogate rebase";

/// The result of [`Repo::merge_trees`].
pub enum MergeResult {
    /// The merged tree, which is in the private store.
    Merged(TreeId),
    Conflicted(ConflictedMerge),
}

/// A merge that has conflicts.
pub struct ConflictedMerge {
    /// The tree with conflict markers, which is in the private store.
    pub tree: TreeId,
    pub paths: BTreeMap<RepoPath, ConflictSides>,
    /// The labels of the markers, which are also the suffixes of any path that git moved aside.
    pub labels: [CommitId; 2],
}

/// The content that each side has for a conflicted path, after rename detection.
#[derive(Default)]
pub struct ConflictSides {
    pub ours: Option<BlobId>,
    pub theirs: Option<BlobId>,
}

impl Repo {
    /// Merges the trees `ours` and `theirs`, which both derive from `base`.
    pub fn merge_trees(
        &self,
        base: &TreeId,
        ours: &TreeId,
        theirs: &TreeId,
    ) -> Result<MergeResult> {
        // Before git 2.40, `merge-tree` computes the merge base, so it gets commits that have only
        // one.
        let create_private_commit = |tree: &TreeId, parent: Option<&CommitId>| {
            create_internal_commit(
                self.git(["commit-tree"]).write_private_store(),
                tree,
                parent,
            )
        };
        let base_commit = create_private_commit(base, None)?;
        let our_commit = create_private_commit(ours, Some(&base_commit))?;
        let their_commit = create_private_commit(theirs, Some(&base_commit))?;
        let output = self
            .git(["merge-tree", "--write-tree", "--no-messages", "-z"])
            .write_private_store()
            .args([our_commit.as_str(), their_commit.as_str()])
            .output()?;
        let mut records = split_nul(&output.stdout);
        match (output.status.code(), records.next()) {
            (Some(0), Some(tree)) => Ok(MergeResult::Merged(parse_id(tree)?)),
            (Some(1), Some(tree)) => Ok(MergeResult::Conflicted(ConflictedMerge {
                tree: parse_id(tree)?,
                paths: parse_conflicts(records)?,
                labels: [our_commit, their_commit],
            })),
            _ => {
                let stderr = text::collapse_whitespace(&String::from_utf8_lossy(&output.stderr));
                Err(Error::state(
                    format!("`git merge-tree` failed: {stderr}"),
                    "run `twogate doctor`",
                ))
            }
        }
    }

    /// Whether merging `source` into `target` has no conflict and results in `expected_tree`.
    pub fn is_merge_result(
        &self,
        target: &CommitId,
        source: &CommitId,
        expected_tree: &TreeId,
    ) -> Result<bool> {
        let output = self
            .git([
                "merge-tree",
                "--write-tree",
                target.as_str(),
                source.as_str(),
            ])
            .write_private_store()
            .run_query()?;
        Ok(output.is_some_and(|output| output.starts_with(expected_tree.as_str().as_bytes())))
    }

    /// Whether a `git rebase` of `branch` is in progress in this worktree.
    pub fn is_rebasing_branch(&self, branch: &str) -> bool {
        let read_head_name =
            |directory| fs::read(self.git_dir().join(directory).join("head-name")).ok();
        read_head_name("rebase-merge")
            .or_else(|| read_head_name("rebase-apply"))
            .is_some_and(|name| name == format!("refs/heads/{branch}\n").as_bytes())
    }

    /// Writes the real index as a tree.
    pub fn write_index_tree(&self) -> Result<TreeId> {
        parse_id(self.git(["write-tree"]).run()?)
    }

    /// Points `ref_name` at a new commit of `tree` on `parent`. Its reflog retains earlier backups.
    pub fn write_backup_ref(
        &self,
        ref_name: &str,
        tree: &TreeId,
        parent: Option<&CommitId>,
    ) -> Result<()> {
        let commit = create_internal_commit(self.git(["commit-tree"]), tree, parent)?;
        self.git(["update-ref", "--create-reflog", ref_name, commit.as_str()])
            .run()?;
        Ok(())
    }

    /// Updates the index, the files and the submodules from `current_tree` to `new_tree`.
    pub fn switch_tree(&self, current_tree: &TreeId, new_tree: &TreeId) -> Result<()> {
        self.publish_objects(current_tree)?;
        self.publish_objects(new_tree)?;
        let build_read_tree = || self.git(["read-tree", "--no-recurse-submodules"]);
        build_read_tree()
            .args(["--reset", current_tree.as_str()])
            .run()?;
        self.git(["update-index", "-q", "--refresh"]).run_query()?;
        build_read_tree()
            .args(["-m", "-u", current_tree.as_str(), new_tree.as_str()])
            .run()?;
        // A submodule at its old commit would appear as an edit that reverts `new_tree`.
        for (path, delta) in self.diff_trees(current_tree, new_tree)?.0 {
            let path = self.to_absolute_path(&path);
            if delta.new.is_some_and(|new| new.mode == super::GITLINK_MODE)
                && path.join(".git").exists()
            {
                self.git([
                    "submodule",
                    "update",
                    "--quiet",
                    "--checkout",
                    "--recursive",
                    "--",
                ])
                .arg(path)
                .run()?;
            }
        }
        Ok(())
    }

    /// Moves HEAD to `onto` if it is still at `expected_commit`, and ends any merge in progress.
    pub fn move_head_onto(
        &self,
        onto: &CommitId,
        expected_commit: Option<&CommitId>,
    ) -> Result<()> {
        let expected = expected_commit.map_or("", CommitId::as_str);
        self.git([
            "update-ref",
            "-m",
            REBASE_MESSAGE,
            "HEAD",
            onto.as_str(),
            expected,
        ])
        .run()?;
        self.git(["merge", "--quit"]).run()?;
        Ok(())
    }

    /// Whether the file at `path` is a prefix of what a checkout of `version` writes.
    pub fn is_partial_checkout(&self, path: &RepoPath, version: &FileVersion) -> Result<bool> {
        let file = self.to_absolute_path(path);
        let link_target = fs::read_link(&file).map(|target| target.into_os_string().into_vec());
        let Ok(content) = link_target.or_else(|_| fs::read(&file)) else {
            return Ok(false);
        };
        let output = self
            .git(["cat-file", "--filters", "--path"])
            .arg(OsStr::from_bytes(path.as_bytes()))
            .arg(version.blob.as_str())
            .read_private_store()
            .output()?;
        Ok(output.stdout.starts_with(&content))
    }
}

/// Parses `records` of the form `MODE ID STAGE\tPATH`.
fn parse_conflicts<'a>(
    records: impl Iterator<Item = &'a [u8]>,
) -> Result<BTreeMap<RepoPath, ConflictSides>> {
    let mut paths = BTreeMap::<_, ConflictSides>::new();
    for record in records {
        let fields = record.splitn(4, |byte| b" \t".contains(byte));
        let [_, id, stage, path] = fields
            .collect_array()
            .ok_or_else(|| build_output_error(record))?;
        let sides = paths.entry(RepoPath::new(path)).or_default();
        match stage {
            b"2" => sides.ours = Some(parse_id(id)?),
            b"3" => sides.theirs = Some(parse_id(id)?),
            _ => {}
        }
    }
    Ok(paths)
}

/// Runs `command`, which is `git commit-tree`, without the user's identity or signing key.
fn create_internal_commit(
    command: GitCommand,
    tree: &TreeId,
    parent: Option<&CommitId>,
) -> Result<CommitId> {
    let output = command
        .args(["--no-gpg-sign", "-m", REBASE_MESSAGE, tree.as_str()])
        .args(
            parent
                .into_iter()
                .flat_map(|parent| ["-p", parent.as_str()]),
        )
        .config("user.name=twogate")
        .config("user.email=twogate@invalid")
        .run()?;
    parse_id(output)
}
