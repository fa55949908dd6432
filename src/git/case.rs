//! The spelling that `git add` gives a new file's directories under `core.ignorecase`.

use std::collections::{HashMap, HashSet};

use super::file_list::FileEntry;
use super::plumbing::split_path;
use super::repo::Repo;
use crate::Result;

impl Repo {
    /// Maps each untracked path of `entries` that `git add` would store under another spelling to
    /// that spelling.
    ///
    /// `git add` reuses the spelling of a directory that is already in the index. `git
    /// update-index` does not.
    pub(super) fn find_case_renames<'a>(
        &self,
        entries: &(impl Iterator<Item = FileEntry<'a>> + Clone),
    ) -> Result<HashMap<&'a [u8], Vec<u8>>> {
        let untracked = entries
            .clone()
            .filter(|entry| entry.is_untracked() && entry.path.contains(&b'/'));
        let mut renames = HashMap::new();
        if untracked.clone().next().is_none() {
            return Ok(renames);
        }
        let mut spellings = HashMap::new();
        let mut previous_directory = None;
        for entry in entries.clone().filter(|entry| !entry.is_untracked()) {
            let directory = split_path(entry.path).0;
            if previous_directory.replace(directory) != Some(directory) {
                apply_known_spelling(entry.path, &mut spellings);
            }
        }
        for entry in untracked {
            let path = apply_known_spelling(entry.path, &mut spellings);
            if path != entry.path {
                renames.insert(entry.path, path);
            }
        }
        if renames.is_empty() || !self.is_case_insensitive()? {
            return Ok(HashMap::new());
        }
        // Two files must not get one path, which would drop one of them from the tree.
        let mut used_paths: HashSet<_> = entries.clone().map(|entry| entry.path.to_vec()).collect();
        let mut renames: Vec<_> = renames.into_iter().collect();
        renames.sort_unstable();
        Ok(renames
            .into_iter()
            .filter(|(_, path)| used_paths.insert(path.clone()))
            .collect())
    }

    fn is_case_insensitive(&self) -> Result<bool> {
        let query = self.git(["config", "--type=bool", "--default=false"]);
        Ok(query.arg("core.ignorecase").run_to_string()? == "true")
    }
}

/// Respells the directories of `path` as in `spellings`, which is keyed by lower case, and adds the
/// new ones.
fn apply_known_spelling(path: &[u8], spellings: &mut HashMap<Vec<u8>, Vec<u8>>) -> Vec<u8> {
    let mut path = path.to_vec();
    for length in 0..path.len() {
        if path[length] == b'/' {
            let directory = &mut path[..length];
            let spelling = spellings
                .entry(directory.to_ascii_lowercase())
                .or_insert_with(|| directory.to_vec());
            directory.copy_from_slice(spelling);
        }
    }
    path
}
