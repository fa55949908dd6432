//! Keeps a private index between snapshots, so that git rereads only the files that changed.

use std::collections::HashSet;
use std::fs;

use serde::{Deserialize, Serialize};

use super::cache::{self, Records};
use super::index::{IndexInfo, PrivateIndex};
use super::parallel::map_in_parallel;
use super::plumbing::{GITLINK_MODE, join_nul};
use super::scan::{EntrySource, Scan};
use super::stat::{FsTimestamp, PathStatus};
use crate::model::TreeId;
use crate::{Error, Result};

/// The stored hash of an entry that git must reread next time.
const INVALID_HASH: u64 = 0;
const HASH_DIGIT_COUNT: usize = 16;

/// Describes the private index. Each record of the cache file is an entry's hash at the time that
/// git read it, in hexadecimal, followed by its path.
#[derive(Serialize, Deserialize)]
struct IndexCache {
    #[serde(rename = "index")]
    index_name: String,
    #[serde(rename = "conversion")]
    conversion_hash: u64,
}

pub(super) struct WrittenTree {
    pub tree: TreeId,
    /// Whether the scan's hashes identify `tree`: no input was too recent or has changed since.
    pub is_cacheable: bool,
}

impl Scan {
    /// Writes the tree of exactly `sources`, which are pairs of an entry index and its source. The
    /// caller holds the cache lock, and read `start_time` after acquiring it.
    pub(super) fn write_tree(
        &self,
        sources: &[(usize, EntrySource)],
        start_time: &FsTimestamp,
    ) -> Result<WrittenTree> {
        let cache_path = self.cache_dir.join(cache::INDEX_CACHE_FILE);
        if let Some((header, records)) = cache::load::<IndexCache>(&cache_path)
            && header.conversion_hash == self.conversion_hash
        {
            let result = PrivateIndex::copy(&self.repo, &self.cache_dir, &header.index_name)
                .and_then(|index| self.update_private_index(index, &records, sources, start_time));
            // The index may be corrupt, or refer to a blob that `git gc` has deleted.
            if matches!(result, Ok(_) | Err(Error::Interrupted(_))) {
                return result;
            }
        }
        let index = PrivateIndex::new(&self.repo, &self.cache_dir);
        self.update_private_index(index, &Records::default(), sources, start_time)
    }

    /// Updates `index`, which `cached_records` describe, to contain exactly `sources`.
    fn update_private_index(
        &self,
        index: PrivateIndex,
        cached_records: &Records,
        sources: &[(usize, EntrySource)],
        start_time: &FsTimestamp,
    ) -> Result<WrittenTree> {
        let mut hashes: Vec<_> = sources
            .iter()
            .map(|(entry_index, source)| self.hash_entry(*entry_index, source))
            .collect();
        let current_hashes: HashSet<_> = hashes.iter().collect();
        let mut cached_hashes = HashSet::with_capacity(cached_records.spans.len());
        let mut index_info = IndexInfo::new(&self.repo);
        for (hash, path) in cached_records.iter().map(parse_record) {
            cached_hashes.insert(hash);
            if !current_hashes.contains(&hash) {
                index_info.remove(path);
            }
        }
        // The positions in `sources` of the files that git must read.
        let mut changed_positions = Vec::new();
        let mut changed_paths = Vec::new();
        for (position, (entry_index, source)) in sources.iter().enumerate() {
            if cached_hashes.contains(&hashes[position]) {
                continue;
            }
            self.add_initial_entry(&mut index_info, *entry_index, source);
            if matches!(source, EntrySource::Disk(_)) {
                changed_positions.push(position);
                changed_paths.push(self.get_entry(*entry_index).path);
            }
        }
        index.apply(index_info)?;
        let mut tree = index.add_files(&changed_paths)?;
        let entries = sources
            .iter()
            .map(|(entry_index, _)| self.get_entry(*entry_index));
        let renames = self.repo.find_case_renames(&entries)?;
        if !renames.is_empty() {
            tree = index.write_renamed_tree(&renames)?;
        }
        self.repo.copy_to_private_store(&tree)?;

        let is_racy =
            |&position: &usize| self.is_racy(sources[position].0, hashes[position], start_time);
        let racy_positions = map_in_parallel(&changed_positions, |chunk| {
            chunk.iter().copied().filter(is_racy).collect()
        });
        for &position in &racy_positions {
            hashes[position] = INVALID_HASH;
        }
        let is_conversion_unchanged = self.conversion_hash == self.compute_conversion_hash();
        if is_conversion_unchanged {
            let records = std::iter::zip(hashes, entries)
                .map(|(hash, entry)| format_record(hash, entry.path));
            self.save_index_cache(index.name, &Records::new(join_nul(records), 0))?;
        }
        Ok(WrittenTree {
            tree,
            is_cacheable: is_conversion_unchanged && racy_positions.is_empty(),
        })
    }

    /// Adds the entry that the private index has for a path before git reads any file.
    ///
    /// A tracked file starts from its entry in the real index, which decides its mode where the
    /// file system cannot, and its line endings under `text=auto`. That entry has no stat data, so
    /// git must read the file.
    fn add_initial_entry(
        &self,
        index_info: &mut IndexInfo,
        entry_index: usize,
        source: &EntrySource,
    ) {
        let entry = self.get_entry(entry_index);
        if let EntrySource::Repository(commit) = source {
            index_info.add(entry.path, GITLINK_MODE, commit);
        } else if !entry.is_untracked() {
            index_info.add_stage_info(entry.path, entry.stage_info);
        }
    }

    /// Whether git may have read other content for the file than `stat_hash` identifies.
    fn is_racy(&self, entry_index: usize, stat_hash: u64, start_time: &FsTimestamp) -> bool {
        let stat = rustix::fs::lstat(self.repo.to_absolute_path(&self.get_path(entry_index)));
        !stat.is_ok_and(|stat| start_time.is_newer_than(&stat))
            || PathStatus::from_stat(stat, self.get_record(entry_index))
                != PathStatus::File(stat_hash)
    }

    /// Records `index_name` as the private index, and deletes the files that it makes obsolete.
    fn save_index_cache(&self, index_name: String, records: &Records) -> Result<()> {
        let header = IndexCache {
            index_name,
            conversion_hash: self.conversion_hash,
        };
        cache::save(
            &self.cache_dir.join(cache::INDEX_CACHE_FILE),
            &header,
            records,
        )?;
        let retained_names = [
            cache::LOCK_FILE,
            cache::FILE_LIST_FILE,
            cache::TREES_FILE,
            cache::INDEX_CACHE_FILE,
            cache::IGNORED_PATHS_FILE,
            &header.index_name,
        ];
        for entry in fs::read_dir(&self.cache_dir)
            .into_iter()
            .flatten()
            .flatten()
        {
            if !retained_names.iter().any(|name| entry.file_name() == *name) {
                // The next update retries a failed deletion.
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}

fn format_record(hash: u64, path: &[u8]) -> Vec<u8> {
    [format!("{hash:0HASH_DIGIT_COUNT$x}").as_bytes(), path].concat()
}

fn parse_record(record: &[u8]) -> (u64, &[u8]) {
    let (digits, path) = record.split_at(record.len().min(HASH_DIGIT_COUNT));
    let hash = str::from_utf8(digits)
        .ok()
        .and_then(|digits| u64::from_str_radix(digits, 16).ok());
    (hash.unwrap_or(INVALID_HASH), path)
}
