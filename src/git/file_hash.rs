//! Hashes files on disk without storing them as git objects.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::repo::Repo;
use crate::Result;
use crate::model::{ContentHash, RepoPath};

impl Repo {
    /// Returns a hash of the content and mode of each of `paths` that exists.
    pub fn hash_files(
        &self,
        paths: &BTreeSet<RepoPath>,
    ) -> Result<BTreeMap<RepoPath, ContentHash>> {
        let mut hashes = BTreeMap::new();
        for path in paths {
            let absolute_path = self.to_absolute_path(path);
            let Ok(metadata) = absolute_path.symlink_metadata() else {
                continue;
            };
            let mut input = Vec::new();
            if metadata.is_file() {
                input = hash_regular_file(&absolute_path, &metadata);
            } else if metadata.is_symlink() {
                let target = absolute_path.read_link().unwrap_or_default();
                input.push(b'l');
                input.extend(target.into_os_string().into_vec());
            } else {
                input.push(b'd');
                input.extend(
                    self.read_nested_status(&absolute_path, 0)?
                        .unwrap_or_default(),
                );
            }
            hashes.insert(path.clone(), ContentHash::compute(input));
        }
        Ok(hashes)
    }
}

/// Returns bytes that identify the mode and content of the file at `path`.
fn hash_regular_file(path: &Path, metadata: &Metadata) -> Vec<u8> {
    if let Ok(digest) = compute_sha256(path) {
        let is_executable = metadata.permissions().mode() & 0o100 != 0;
        return [vec![if is_executable { b'x' } else { b'f' }], digest].concat();
    }
    // The content is unreadable, but any write changes the ctime.
    let ctime = format!("{}.{}", metadata.ctime(), metadata.ctime_nsec());
    format!("u{} {} {ctime}", metadata.ino(), metadata.len()).into_bytes()
}

fn compute_sha256(path: &Path) -> io::Result<Vec<u8>> {
    let mut reader = BufReader::with_capacity(1 << 16, File::open(path)?);
    let mut hasher = Sha256::new();
    while let byte_count @ 1.. = reader.fill_buf()?.len() {
        hasher.update(reader.buffer());
        reader.consume(byte_count);
    }
    Ok(hasher.finalize().to_vec())
}

#[cfg(test)]
mod tests {
    use super::hash_regular_file;

    #[test]
    fn unreadable_file_is_hashed_by_its_metadata() {
        let directory = tempfile::tempdir().unwrap();
        let read_metadata = |content: &str| {
            let path = directory.path().join("file");
            std::fs::write(&path, content).unwrap();
            path.metadata().unwrap()
        };
        // Reading a directory fails for every user, including root.
        let hash = |content| hash_regular_file(directory.path(), &read_metadata(content));
        assert_ne!(hash("one"), hash("other"));
    }
}
