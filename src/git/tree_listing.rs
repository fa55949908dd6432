//! The list of every file in a tree.

use std::sync::Arc;

use itertools::Itertools;

use super::plumbing::split_nul;
use super::repo::Repo;
use crate::Result;
use crate::model::{FileVersion, TreeId};

/// The output of `git ls-tree -r -z`. It is parsed on each iteration, which allocates nothing.
pub struct TreeListing(Arc<[u8]>);

/// One file of a [`TreeListing`].
#[derive(Clone, Copy)]
pub struct TreeEntry<'a> {
    pub path: &'a [u8],
    /// `MODE TYPE ID`.
    header: &'a [u8],
}

impl TreeListing {
    /// Iterates over the files, sorted by path.
    pub fn iter(&self) -> impl Iterator<Item = TreeEntry<'_>> {
        split_nul(&self.0).filter_map(|record| {
            let tab_index = record.iter().position(|&byte| byte == b'\t')?;
            Some(TreeEntry {
                path: &record[tab_index + 1..],
                header: &record[..tab_index],
            })
        })
    }
}

impl<'a> TreeEntry<'a> {
    pub fn is_regular_file(self) -> bool {
        self.header.starts_with(b"100")
    }

    pub fn is_symlink(self) -> bool {
        self.header.starts_with(b"120")
    }

    pub fn object_id(self) -> &'a [u8] {
        let mut fields = self.header.rsplit(|&byte| byte == b' ');
        fields.next().unwrap_or_default()
    }

    pub fn parse_version(self) -> Option<FileVersion> {
        let (mode, _, id) = str::from_utf8(self.header)
            .ok()?
            .split(' ')
            .collect_tuple()?;
        Some(FileVersion {
            mode: u32::from_str_radix(mode, 8).ok()?,
            blob: id.parse().ok()?,
        })
    }
}

impl Repo {
    /// Lists every file of `tree`. The result for the last `tree` is cached.
    pub fn list_tree(&self, tree: &TreeId) -> Result<TreeListing> {
        let mut cache = self
            .shared
            .last_listing
            .lock()
            .expect("the mutex is not poisoned");
        if let Some((cached_tree, listing)) = &*cache
            && cached_tree == tree
        {
            return Ok(TreeListing(Arc::clone(listing)));
        }
        let output = self
            .git(["ls-tree", "-r", "-z", "--full-tree", tree.as_str()])
            .read_private_store()
            .run()?;
        let listing = TreeListing(output.into());
        *cache = Some((tree.clone(), Arc::clone(&listing.0)));
        Ok(listing)
    }
}
