//! Checks that the file and the line of each finding exist.

use std::io::{BufRead, BufReader};

use super::Stage;
use super::target::Target;
use crate::Result;
use crate::git::{GITLINK_MODE, Repo};
use crate::model::RepoPath;

/// Rewrites each finding's path to be relative to the root of `repo`, which the reviewers read, and
/// sets its `location_exists`.
pub(super) fn resolve_locations(repo: &Repo, target: &Target, stages: &mut [Stage]) -> Result<()> {
    let root_prefix = format!("{}/", repo.root().display());
    // The findings, each with a spelling of its path, and the object that this would name.
    let mut lookups = Vec::new();
    let mut object_names = Vec::new();
    let mut findings = Vec::new();
    for stage in stages {
        stage.detail = stage.detail.replace(&root_prefix, "");
        findings.extend(&mut stage.findings);
    }
    for (index, finding) in findings.iter_mut().enumerate() {
        finding.summary = finding.summary.replace(&root_prefix, "");
        if finding.file.starts_with(&root_prefix) {
            finding.file.drain(..root_prefix.len());
        }
        finding.location_exists = false;
        for path in list_spellings(&finding.file) {
            let tree = match target.change.0.get(&path).map(|delta| &delta.new) {
                Some(Some(version)) if version.mode == GITLINK_MODE => {
                    finding.location_exists = true;
                    continue;
                }
                Some(None) => &target.fork.base.tree,
                _ => &target.tree,
            };
            object_names.push([tree.as_str().as_bytes(), b":", path.as_bytes()].concat());
            lookups.push((index, path));
        }
    }
    let mut resolved_index = None;
    repo.stream_blobs(&object_names, |lookup_index, content| {
        let line_count = BufReader::new(content).split(b'\n').count();
        let (index, path) = &lookups[lookup_index];
        if resolved_index.replace(*index) != Some(*index) {
            let finding = &mut *findings[*index];
            finding.file = path.to_string();
            finding.location_exists = finding.line <= line_count as u64;
        }
        Ok(())
    })
}

/// Returns the paths that a reviewer may mean by `file`, the most literal first.
fn list_spellings(file: &str) -> Vec<RepoPath> {
    let without_prefix = ["./", "a/", "b/"].map(|prefix| file.strip_prefix(prefix));
    let spellings = [Some(file)].into_iter().chain(without_prefix).flatten();
    // Git resolves `.` and `..` from its working directory, and fails if that leaves the worktree.
    let is_normal = |path: &RepoPath| {
        let mut components = path.as_bytes().split(|&byte| byte == b'/');
        components.all(|name| !matches!(name, b"" | b"." | b"..") && !name.contains(&0))
    };
    let paths = spellings.map(|spelling| RepoPath::from(spelling.to_owned()));
    paths.filter(is_normal).collect()
}
