//! The stored form of entries: one Borsh tuple each. A worktree can have too many for JSON.

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};

use super::entry::{ContentHash, ContentRef, Entry, FileStatus, Origin};
use crate::model::RepoPath;
use crate::sys::artifacts::Category;

/// A value is stored as its index in one of these lists, so their order is part of the format.
const ORIGINS: [Origin; 4] = [
    Origin::Tree,
    Origin::Excluded,
    Origin::Ignored,
    Origin::Nested,
];
const CATEGORIES: [Category; 3] = [
    Category::UserData,
    Category::Dependency,
    Category::BuildOutput,
];

/// The path, origin, category, status and content of an entry.
type Record<Path> = (
    Path,
    u8,
    u8,
    (u32, u64, u64, i64, bool),
    Option<(u64, u64, u64, ContentHash)>,
);

pub(super) fn encode_entries(entries: &[&Entry]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(entries.len() * 128);
    for entry in entries {
        let FileStatus {
            mode,
            size,
            inode,
            ctime_ns,
            is_racy,
        } = entry.status;
        let record: Record<&[u8]> = (
            entry.path.as_bytes(),
            encode_variant(&ORIGINS, &entry.origin),
            encode_variant(&CATEGORIES, &entry.category),
            (mode, size, inode, ctime_ns, is_racy),
            entry
                .content
                .map(|content| (content.pack, content.offset, content.length, content.hash)),
        );
        record.serialize(&mut bytes)?;
    }
    Ok(bytes)
}

/// Appends the entries in `bytes` to `entries`.
pub(super) fn decode_entries(mut bytes: &[u8], entries: &mut Vec<Entry>) -> io::Result<()> {
    while !bytes.is_empty() {
        let (path, origin, category, status, content) = Record::<Vec<u8>>::deserialize(&mut bytes)?;
        let (mode, size, inode, ctime_ns, is_racy) = status;
        entries.push(Entry {
            path: RepoPath::new(path),
            origin: decode_variant(&ORIGINS, origin)?,
            category: decode_variant(&CATEGORIES, category)?,
            status: FileStatus {
                mode,
                size,
                inode,
                ctime_ns,
                is_racy,
            },
            content: content.map(|(pack, offset, length, hash)| ContentRef {
                pack,
                offset,
                length,
                hash,
            }),
        });
    }
    Ok(())
}

fn encode_variant<T: PartialEq>(variants: &[T], value: &T) -> u8 {
    (0..)
        .zip(variants)
        .find(|(_, variant)| *variant == value)
        .expect("`variants` lists every value")
        .0
}

fn decode_variant<T: Copy>(variants: &[T], index: u8) -> io::Result<T> {
    variants
        .get(usize::from(index))
        .copied()
        .ok_or_else(|| io::Error::other(format!("unknown variant {index}")))
}
