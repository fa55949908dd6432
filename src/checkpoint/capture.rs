//! Stores an inventory and the content that it lists.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;

use itertools::{EitherOrBoth, Itertools};

use super::encoding::encode_entries;
use super::entry::{ContentRef, Entry, Origin};
use super::inventory::{Inventory, open_content};
use super::pack_writer::PackWriter;
use super::store::{Checkpoint, CheckpointStore, Header, StagedEntry};
use crate::git::Repo;
use crate::model::{Change, RepoPath};
use crate::sys::artifacts::Category;
use crate::{Error, Result};

/// The most file content that a checkpoint before a turn stores.
pub(crate) const MAX_CHECKPOINT_BYTES: u64 = 256 << 20;

/// Git's mode for a submodule, whose id is a commit of another repository.
const GITLINK_MODE: u32 = 0o160_000;

impl Inventory {
    /// Stores the inventory, the content of its user data up to [`MAX_CHECKPOINT_BYTES`], and the
    /// `staged` content.
    ///
    /// No content is stored for a path within `skip`. The content of a path in `required` is stored
    /// whatever its category and size. If nothing changed, this returns the worktree's previous
    /// checkpoint and writes nothing.
    pub fn save(
        self,
        repo: &Repo,
        staged: &Change,
        skip: &BTreeSet<RepoPath>,
        required: &BTreeSet<RepoPath>,
    ) -> Result<Checkpoint> {
        let store = CheckpointStore::new(repo);
        let previous = self.previous;
        let previous_entries = previous
            .as_ref()
            .map_or(&[][..], |previous| &previous.entries);
        let mut entries = self.entries;
        let is_selected = select_files(&entries, skip, required);

        let selected = entries
            .iter_mut()
            .zip(is_selected)
            .filter_map(|(entry, is_selected)| is_selected.then_some(entry));
        let unread_files = reuse_previous_content(selected, previous_entries);
        let mut writer = PackWriter::new(&store);
        if let Some(previous) = &previous {
            writer.add_known_content(previous.header.entry_groups.iter().copied());
            // Indexing all content costs more than a second copy of a few small files.
            let unread_bytes: u64 = unread_files.iter().map(|entry| entry.status.size).sum();
            let is_worth_indexing = unread_bytes > 64 * previous_entries.len() as u64;
            let candidates = previous_entries.iter().filter(|old| {
                is_worth_indexing || old.status.is_racy || old.origin == Origin::Tree
            });
            writer.add_known_content(candidates.filter_map(|old| old.content));
        }
        for entry in unread_files {
            entry.content = store_file(repo, &entry.path, required, &mut writer)?;
        }
        let staged = store_staged(repo, staged, skip, previous.as_ref(), &mut writer)?;
        let entry_groups = store_entries(&entries, &mut writer)
            .map_err(Error::io("write in", &repo.state_dir()))?;

        let contents = entries
            .iter()
            .map(|entry| entry.content)
            .chain(staged.iter().map(|entry| entry.content));
        let packs = contents
            .flatten()
            .chain(entry_groups.iter().copied())
            .map(|content| content.pack)
            .dedup()
            .collect();
        let header = Header {
            worktree: repo.worktree_name().map(str::to_owned),
            head_tree: self.head_tree,
            base_tree: self.base_tree,
            deleted: self.deleted,
            staged,
            entry_groups,
            packs,
        };
        match previous {
            Some(previous) if previous.header == header => Ok(previous),
            _ => writer.finish(header, entries),
        }
    }
}

impl Checkpoint {
    /// Returns the user data that is over the size limit or unreadable, other than the paths within
    /// `skip`.
    pub fn list_omitted(&self, skip: &BTreeSet<RepoPath>) -> Vec<&RepoPath> {
        let omitted = self
            .entries
            .iter()
            .filter(|entry| is_user_file(entry) && !entry.is_stored());
        omitted
            .map(|entry| &entry.path)
            .filter(|path| !path.is_within(skip))
            .collect()
    }
}

fn is_user_file(entry: &Entry) -> bool {
    entry.category == Category::UserData && !entry.is_directory()
}

/// Returns, for each of `entries`, whether to store its content.
fn select_files(
    entries: &[Entry],
    skip: &BTreeSet<RepoPath>,
    required: &BTreeSet<RepoPath>,
) -> Vec<bool> {
    let is_required = |entry: &Entry| !entry.is_directory() && required.contains(&entry.path);
    let is_candidate =
        |entry: &Entry| (is_user_file(entry) || is_required(entry)) && !entry.path.is_within(skip);
    let mut is_selected: Vec<_> = entries.iter().map(is_candidate).collect();
    let mut candidates: Vec<_> = is_selected
        .iter()
        .positions(|is_selected| *is_selected)
        .collect();
    let total_bytes = candidates.iter().fold(0, |sum, &index| {
        entries[index].status.size.saturating_add(sum)
    });
    if total_bytes > MAX_CHECKPOINT_BYTES {
        candidates.sort_by_key(|&index| (entries[index].origin, entries[index].status.size));
        let mut remaining_bytes = MAX_CHECKPOINT_BYTES;
        for index in candidates {
            match remaining_bytes.checked_sub(entries[index].status.size) {
                Some(difference) => remaining_bytes = difference,
                None => is_selected[index] = is_required(&entries[index]),
            }
        }
    }
    is_selected
}

/// Gives each unchanged file the content of its previous entry, and returns the other files.
fn reuse_previous_content<'a>(
    files: impl Iterator<Item = &'a mut Entry>,
    previous_entries: &[Entry],
) -> Vec<&'a mut Entry> {
    let mut unread_files = Vec::new();
    for pair in files.merge_join_by(previous_entries, |entry, old| entry.path.cmp(&old.path)) {
        match pair {
            EitherOrBoth::Both(entry, old)
                if old.is_stored() && !old.status.is_racy && old.status.matches(entry.status) =>
            {
                entry.content = old.content;
            }
            EitherOrBoth::Both(entry, _) | EitherOrBoth::Left(entry) => unread_files.push(entry),
            EitherOrBoth::Right(_) => {}
        }
    }
    unread_files
}

/// Returns `None` if the file no longer exists, or is unreadable and not in `required`.
fn store_file(
    repo: &Repo,
    path: &RepoPath,
    required: &BTreeSet<RepoPath>,
    writer: &mut PackWriter,
) -> Result<Option<ContentRef>> {
    let result = match open_content(repo, path) {
        Ok(Some(mut source)) => writer.append(&mut source).map(Some),
        Ok(None) => Ok(None),
        Err(error) if error.kind() == ErrorKind::PermissionDenied && !required.contains(path) => {
            Ok(None)
        }
        Err(error) => Err(error),
    };
    result.map_err(Error::io("checkpoint", &repo.to_absolute_path(path)))
}

/// Copies the staged blobs: once they leave the index, `git gc` may delete them.
fn store_staged(
    repo: &Repo,
    staged: &Change,
    skip: &BTreeSet<RepoPath>,
    previous: Option<&Checkpoint>,
    writer: &mut PackWriter,
) -> Result<Vec<StagedEntry>> {
    let previous_entries = previous.iter().flat_map(|previous| &previous.header.staged);
    let mut contents: HashMap<_, _> = previous_entries
        .filter_map(|entry| Some((&entry.version.as_ref()?.blob, entry.content?)))
        .collect();
    let versions = staged
        .0
        .iter()
        .filter(|(path, _)| !path.is_within(skip))
        .filter_map(|(_, delta)| delta.new.as_ref());
    let blobs = versions
        .filter(|version| version.mode != GITLINK_MODE)
        .map(|version| &version.blob);
    let new_blobs: Vec<_> = blobs
        .filter(|blob| !contents.contains_key(blob))
        .unique()
        .collect();
    let names: Vec<_> = new_blobs.iter().map(|blob| blob.as_str()).collect();
    repo.stream_blobs(&names, |index, source| {
        contents.insert(new_blobs[index], writer.append(source)?);
        Ok(())
    })?;
    let entries = staged.0.iter().map(|(path, delta)| StagedEntry {
        path: path.clone(),
        version: delta.new.clone(),
        content: delta
            .new
            .as_ref()
            .and_then(|version| contents.get(&version.blob).copied()),
    });
    Ok(entries.collect())
}

/// Stores `entries` in groups, so that an edited source file does not rewrite the list of all
/// dependencies.
fn store_entries(entries: &[Entry], writer: &mut PackWriter) -> std::io::Result<Vec<ContentRef>> {
    let mut groups: [Vec<&Entry>; 5] = Default::default();
    for entry in entries {
        let group_index = match (entry.category, entry.origin) {
            (Category::Dependency, _) => 0,
            (Category::BuildOutput, _) => 1,
            (Category::UserData, Origin::Ignored | Origin::Nested) => 2,
            (Category::UserData, _) if entry.is_directory() => 3,
            (Category::UserData, _) => 4,
        };
        groups[group_index].push(entry);
    }
    groups
        .iter()
        .map(|group| writer.append(&mut &encode_entries(group)?[..]))
        .collect()
}
