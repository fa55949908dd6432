//! An in-memory model of git: three files, two branches, one remote, a stash, and no merge commits.

use std::array::from_fn;

use twogate::model::{
    Base, Change, CommitId, FileDelta, FileVersion, RepoPath, TreeId, UnhashableReason,
};

/// A file contains one number. 0 means that the file does not exist.
pub type Content = u16;
pub type Files = [Content; 3];

pub const FILE_NAMES: [&str; 3] = ["a", "b", "c"];
pub const INITIAL_FILES: Files = [1, 1, 1];
/// The repository's check fails while any file has this content.
pub const FAILING_CONTENT: Content = 3;

/// A commit is an index into `Git::commits`.
pub type Commit = usize;

#[derive(Debug, Clone)]
pub struct Git {
    /// The parent and the files of each commit. The root commit is its own parent.
    commits: Vec<(Commit, Files)>,
    pub branch: &'static str,
    pub head: Commit,
    /// The tip of the branch that is not checked out.
    other_tip: Option<Commit>,
    pub remote: Commit,
    pub files: Files,
    stash: Vec<(Files, Files)>,
    pub has_exclude_file: bool,
    pub unhashable_reason: Option<UnhashableReason>,
}

impl Git {
    pub fn new() -> Self {
        Self {
            commits: vec![(0, INITIAL_FILES)],
            branch: "main",
            head: 0,
            other_tip: None,
            remote: 0,
            files: INITIAL_FILES,
            stash: Vec::new(),
            has_exclude_file: false,
            unhashable_reason: None,
        }
    }

    /// Runs a user action. As in git, a command that would lose an edit does nothing.
    pub fn run_action(&mut self, arguments: &[&str]) {
        let find_index = |name| {
            FILE_NAMES
                .iter()
                .position(|file_name| *file_name == name)
                .unwrap()
        };
        match *arguments {
            ["edit", name, content] => self.files[find_index(name)] = content.parse().unwrap(),
            ["toggle_excludes"] => self.has_exclude_file = !self.has_exclude_file,
            ["git", "update-index", "--assume-unchanged", _] => {
                self.unhashable_reason = Some(UnhashableReason::AssumeUnchanged);
            }
            ["git", "update-index" | "add", ..] => self.unhashable_reason = None,
            ["git", "reset", "--soft", commit] => {
                self.head = parse_commit_id(commit).min(self.commits.len() - 1);
            }
            ["commit"] => self.commit(),
            ["push"] if self.contains(self.head, self.remote) => self.remote = self.head,
            ["push"] => {}
            ["fetch", name, content] => self.fetch(find_index(name), content.parse().unwrap()),
            ["pull", name, content] => self.pull(find_index(name), content.parse().unwrap()),
            ["switch", branch] => {
                self.switch(branch, self.head);
            }
            ["git", "switch", branch] => {
                if !self.switch(branch, self.head) {
                    self.run_action(&["stash"]);
                    self.switch(branch, self.head);
                }
            }
            ["hotfix"] => {
                self.run_action(&["stash"]);
                self.switch("side", self.remote);
                self.files[2] = 9;
                self.commit();
            }
            ["stash"] => {
                let head = self.get_files(self.head);
                self.stash
                    .push((head, std::mem::replace(&mut self.files, head)));
            }
            ["unstash"] => {
                if let Some(files) = self
                    .stash
                    .pop()
                    .and_then(|(old, new)| merge_edits(old, self.files, new))
                {
                    self.files = files;
                }
            }
            _ => panic!("unsupported git action: {arguments:?}"),
        }
    }

    pub fn get_files(&self, commit: Commit) -> Files {
        self.commits[commit].1
    }

    pub fn get_parent(&self, commit: Commit) -> Commit {
        self.commits[commit].0
    }

    pub fn contains(&self, tip: Commit, commit: Commit) -> bool {
        self.find_merge_base(tip, commit) == commit
    }

    pub fn find_merge_base(&self, mut left: Commit, mut right: Commit) -> Commit {
        while left != right {
            if left > right {
                left = self.get_parent(left);
            } else {
                right = self.get_parent(right);
            }
        }
        left
    }

    /// Returns the commits in HEAD that the remote does not have, parents first.
    pub fn list_unpushed_commits(&self) -> Vec<Commit> {
        let merge_base = self.find_merge_base(self.head, self.remote);
        (merge_base + 1..=self.head)
            .filter(|commit| self.contains(self.head, *commit))
            .collect()
    }

    pub fn get_base(&self, commit: Commit) -> Base {
        Base {
            commit: Some(build_commit_id(commit)),
            tree: build_tree_id(self.get_files(commit)),
        }
    }

    pub fn commit(&mut self) {
        self.head = self.add_commit(self.head, self.files);
    }

    fn add_commit(&mut self, parent: Commit, files: Files) -> Commit {
        if files == self.get_files(parent) {
            return parent;
        }
        self.commits.push((parent, files));
        self.commits.len() - 1
    }

    /// Another clone pushes, and the user fetches.
    fn fetch(&mut self, index: usize, content: Content) {
        let mut upstream_files = self.get_files(self.remote);
        upstream_files[index] = content;
        self.remote = self.add_commit(self.remote, upstream_files);
    }

    /// Another clone pushes, and the user pulls with a rebase. A conflict keeps the local content.
    fn pull(&mut self, index: usize, content: Content) {
        let old_head = self.get_files(self.head);
        let unpushed_commits = self.list_unpushed_commits();
        self.fetch(index, content);
        self.head = self.remote;
        for commit in unpushed_commits {
            let files = apply_edits(
                self.get_files(self.get_parent(commit)),
                self.get_files(self.head),
                self.get_files(commit),
            );
            self.head = self.add_commit(self.head, files);
        }
        if merge_edits(old_head, self.get_files(self.head), self.files).is_none() {
            self.unhashable_reason = Some(UnhashableReason::Unmerged);
        }
        self.files = apply_edits(old_head, self.get_files(self.head), self.files);
    }

    fn switch(&mut self, branch: &str, start: Commit) -> bool {
        let tip = if branch == self.branch {
            self.head
        } else {
            self.other_tip.unwrap_or(start)
        };
        let Some(files) = merge_edits(self.get_files(self.head), self.get_files(tip), self.files)
        else {
            return false;
        };
        if branch != self.branch {
            self.branch = if branch == "main" { "main" } else { "side" };
            self.other_tip = Some(self.head);
            self.head = tip;
            self.files = files;
        }
        true
    }
}

/// Applies the edits from `old` to `new` to `onto`. In a conflict, `new` takes precedence.
fn apply_edits(old: Files, onto: Files, new: Files) -> Files {
    from_fn(|index| {
        if old[index] == new[index] {
            onto[index]
        } else {
            new[index]
        }
    })
}

/// Like `apply_edits`, but returns `None` if there is a conflict.
pub fn merge_edits(old: Files, onto: Files, new: Files) -> Option<Files> {
    Some(apply_edits(old, onto, new)).filter(|merged| *merged == apply_edits(old, new, onto))
}

pub fn diff_files(old: Files, new: Files) -> Change {
    let build_version = |content: Content| {
        (content != 0).then(|| FileVersion {
            mode: 0o100_644,
            blob: format!("{content:040x}").parse().unwrap(),
        })
    };
    let build_delta = |index: usize| {
        (
            RepoPath::new(FILE_NAMES[index]),
            FileDelta {
                old: build_version(old[index]),
                new: build_version(new[index]),
            },
        )
    };
    Change(
        (0..3)
            .filter(|index| old[*index] != new[*index])
            .map(build_delta)
            .collect(),
    )
}

pub fn build_tree_id([a, b, c]: Files) -> TreeId {
    format!("{a:04x}{b:04x}{c:04x}{:028}", 0).parse().unwrap()
}

pub fn parse_tree_id(tree: &TreeId) -> Files {
    from_fn(|index| Content::from_str_radix(&tree.as_str()[index * 4..][..4], 16).unwrap())
}

pub fn build_commit_id(commit: Commit) -> CommitId {
    format!("{commit:012x}{:028}", 0).parse().unwrap()
}

/// Parses a full or abbreviated `id`.
pub fn parse_commit_id(id: &str) -> Commit {
    Commit::from_str_radix(&id[..12], 16).unwrap()
}
