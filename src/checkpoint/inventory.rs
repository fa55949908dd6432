//! Lists the paths that a checkpoint covers, and reads their status. No file's content is read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{FileType, Stat};

use super::entry::{Entry, FileStatus, Origin, find_entry};
use super::store::{Checkpoint, CheckpointStore};
use crate::git::{FsTimestamp, Repo, Scan, StatCursor, map_in_parallel};
use crate::model::{RepoPath, TreeId};
use crate::sys::artifacts::Category;
use crate::sys::process::run_in_parallel;
use crate::{Error, Result};

/// The mode of a listed directory until its status is read.
const DIRECTORY_MODE: u32 = 0o040_000;

/// The inputs of an inventory, other than a scan.
pub(crate) struct InventoryScope<'a> {
    /// The tree of HEAD.
    pub head_tree: &'a TreeId,
    /// The tree that `modified` is relative to.
    pub base_tree: &'a TreeId,
    /// Every tracked path that may differ from `base_tree`.
    pub modified: BTreeSet<RepoPath>,
    /// The untracked files outside the lane's change.
    pub excluded: &'a BTreeSet<RepoPath>,
}

/// The status of every directory, and of every file that is not an unmodified tracked file.
pub(crate) struct Inventory {
    pub(super) head_tree: TreeId,
    pub(super) base_tree: TreeId,
    /// Sorted by path.
    pub(super) entries: Vec<Entry>,
    /// The modified paths at which no file exists.
    pub(super) deleted: BTreeSet<RepoPath>,
    /// The worktree's latest checkpoint, whose content need not be stored again.
    pub(super) previous: Option<Checkpoint>,
}

impl Inventory {
    pub fn read(repo: &Repo, scan: &Scan, scope: InventoryScope) -> Result<Self> {
        let store = CheckpointStore::new(repo);
        let timestamp = store.read_clock()?;
        let (previous, mut entries) = run_in_parallel(
            || store.load_latest(repo.worktree_name()),
            || list_ignored_entries(repo, scan),
        );
        let directories = scan.list_directories();
        let real_directories: HashSet<_> = directories.iter().map(RepoPath::as_bytes).collect();
        // A turn may have replaced a directory with a symbolic link, and nothing beyond a link is
        // in the worktree.
        let is_reachable = |path: &RepoPath| {
            path.ancestors()
                .next_back()
                .is_none_or(|parent| real_directories.contains(parent))
        };

        let mut repositories = scan.list_nested_repositories();
        let foreign_paths = scan.list_foreign_paths();
        repositories.retain(|path| {
            real_directories.contains(path.as_bytes()) && !foreign_paths.contains(path)
        });
        let roots = repositories
            .into_iter()
            .map(|path| (path, Category::UserData))
            .collect();
        entries.extend(walk_directories(repo, roots, Origin::Nested));

        let untracked = scan.list_untracked();
        for path in untracked
            .union(&scope.modified)
            .filter(|path| is_reachable(path))
        {
            let is_excluded = untracked.contains(path) && scope.excluded.contains(path);
            if is_excluded {
                entries.push(Entry::new(
                    path.clone(),
                    Origin::Excluded,
                    classify_excluded(path),
                    0,
                ));
            } else {
                entries.push(Entry::new(
                    path.clone(),
                    Origin::Tree,
                    Category::UserData,
                    0,
                ));
            }
        }
        let directories = directories.iter().chain(scan.list_unreadable_directories());
        for path in directories.filter(|path| !path.as_bytes().is_empty()) {
            entries.push(Entry::new(
                path.clone(),
                Origin::Tree,
                Category::UserData,
                DIRECTORY_MODE,
            ));
        }
        // A log grows during a turn, and `undo` must not revert or delete it.
        entries.retain(|entry| {
            entry.is_directory()
                || !foreign_paths.contains(&entry.path)
                || scope.modified.contains(&entry.path)
        });
        entries.sort_by(|left, right| left.path.cmp(&right.path));
        entries.dedup_by(|later, earlier| later.path == earlier.path);

        let statuses = read_statuses(repo, &entries, Some(&timestamp))?;
        let mut statuses = statuses.into_iter();
        entries.retain_mut(|entry| {
            let Some(status) = statuses.next().flatten() else {
                return false;
            };
            entry.status = status;
            true
        });
        let mut deleted = scope.modified;
        deleted
            .retain(|path| find_entry(&entries, path.as_bytes()).is_none_or(Entry::is_directory));
        Ok(Self {
            head_tree: scope.head_tree.clone(),
            base_tree: scope.base_tree.clone(),
            entries,
            deleted,
            previous,
        })
    }
}

impl Entry {
    fn new(path: RepoPath, origin: Origin, category: Category, mode: u32) -> Self {
        Self {
            path,
            origin,
            category,
            status: FileStatus {
                mode,
                ..FileStatus::default()
            },
            content: None,
        }
    }
}

/// An untracked `node_modules` is a dependency directory whether or not git ignores it.
fn classify_excluded(path: &RepoPath) -> Category {
    let mut components = path.as_bytes().split(|&byte| byte == b'/');
    if components.any(|name| name == b"node_modules") {
        Category::Dependency
    } else {
        Category::UserData
    }
}

/// Lists every ignored file and directory, sorted by path. Only the file type of each status is
/// set.
pub(super) fn list_ignored_entries(repo: &Repo, scan: &Scan) -> Vec<Entry> {
    let top_level_paths = scan.list_ignored();
    // A `.venv` that ignores its own content is not an ignored directory itself, and its marker is
    // listed here.
    let mut marked_directories = HashMap::new();
    for path in top_level_paths {
        let category = Category::from_markers(|marker| marker.as_bytes() == path.file_name());
        if category != Category::UserData
            && let Some(parent) = path.ancestors().next_back()
        {
            let merged = marked_directories
                .entry(parent.to_vec())
                .or_insert(category);
            *merged = category.min(*merged);
        }
    }
    let mut entries = Vec::with_capacity(top_level_paths.len());
    let mut roots = Vec::new();
    for path in top_level_paths {
        let mut parent_category = Category::UserData;
        if !marked_directories.is_empty() {
            let marked = path
                .ancestors()
                .find_map(|ancestor| marked_directories.get(ancestor));
            parent_category = marked.copied().unwrap_or(parent_category);
        }
        if let Some(directory) = path.as_bytes().strip_suffix(b"/") {
            if parent_category == Category::UserData {
                parent_category = path
                    .ancestors()
                    .nth_back(1)
                    .map_or(parent_category, |parent| {
                        classify_excluded(&RepoPath::new(parent))
                    });
            }
            roots.push((RepoPath::new(directory), parent_category));
        } else {
            let category = parent_category.classify_file(path.file_name());
            entries.push(Entry::new(path.clone(), Origin::Ignored, category, 0));
        }
    }
    entries.extend(walk_directories(repo, roots, Origin::Ignored));
    entries.sort_by(|left, right| left.path.cmp(&right.path));
    entries
}

/// Lists the directories in `level`, each given with its parent's category, and everything below
/// them. It follows no symbolic link.
fn walk_directories(
    repo: &Repo,
    mut level: Vec<(RepoPath, Category)>,
    origin: Origin,
) -> Vec<Entry> {
    let mut entries = Vec::new();
    while !level.is_empty() {
        let listings = map_in_parallel(&level, |chunk| {
            chunk
                .iter()
                .map(|(path, category)| read_directory(repo, path, *category, origin))
                .collect()
        });
        level = Vec::new();
        for (listed_entries, subdirectories) in listings {
            entries.extend(listed_entries);
            level.extend(subdirectories);
        }
    }
    entries
}

/// Returns the entries of `directory` itself and of its files, and its subdirectories with its
/// category.
fn read_directory(
    repo: &Repo,
    directory: &RepoPath,
    parent_category: Category,
    origin: Origin,
) -> (Vec<Entry>, Vec<(RepoPath, Category)>) {
    // An unreadable directory is listed as empty. Its mode tells a restore that its content is
    // unknown.
    let children = fs::read_dir(repo.to_absolute_path(directory))
        .into_iter()
        .flatten()
        .flatten();
    let mut children: Vec<_> = children
        .filter_map(|child| Some((child.file_name(), child.file_type().ok()?)))
        .collect();
    children.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    let contains = |name: &str| {
        children
            .binary_search_by(|child| child.0.as_bytes().cmp(name.as_bytes()))
            .is_ok()
    };
    // In a nested repository, `build` may be tracked source, and in `.git` it may be part of a
    // branch name.
    let is_git_data = directory
        .as_bytes()
        .split(|&byte| byte == b'/')
        .any(|name| name == b".git");
    let category = if is_git_data {
        parent_category
    } else {
        match parent_category.classify_directory(directory.file_name(), contains) {
            Category::BuildOutput
                if origin == Origin::Nested && parent_category == Category::UserData =>
            {
                if directory.file_name() == b"__pycache__" {
                    Category::BuildOutput
                } else {
                    Category::from_markers(contains)
                }
            }
            category => category,
        }
    };
    let mut entries = vec![Entry::new(
        directory.clone(),
        origin,
        category,
        DIRECTORY_MODE,
    )];
    let mut subdirectories = Vec::new();
    for (name, file_type) in &children {
        let path = RepoPath::new([directory.as_bytes(), name.as_bytes()].join(&b'/'));
        if file_type.is_dir() {
            subdirectories.push((path, category));
        } else if file_type.is_file() || file_type.is_symlink() {
            let file_category = if is_git_data {
                category
            } else {
                category.classify_file(name.as_bytes())
            };
            entries.push(Entry::new(path, origin, file_category, 0));
        }
    }
    (entries, subdirectories)
}

/// Returns the current status of each of `entries`. It is `None` unless a file, link or directory
/// is there.
pub(super) fn read_statuses(
    repo: &Repo,
    entries: &[Entry],
    timestamp: Option<&FsTimestamp>,
) -> Result<Vec<Option<FileStatus>>> {
    let root = File::open(repo.root()).map_err(Error::io("open", repo.root()))?;
    Ok(map_in_parallel(entries, |chunk| {
        let mut cursor = StatCursor::new(&root, &|_| true);
        chunk
            .iter()
            .map(|entry| convert_status(&cursor.stat(entry.path.as_bytes()).ok()?, timestamp))
            .collect()
    }))
}

#[allow(
    clippy::useless_conversion,
    clippy::unnecessary_fallible_conversions,
    reason = "the field types differ by platform"
)]
fn convert_status(stat: &Stat, timestamp: Option<&FsTimestamp>) -> Option<FileStatus> {
    let mode = u32::from(stat.st_mode);
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => Some(FileStatus {
            mode,
            ..FileStatus::default()
        }),
        FileType::RegularFile | FileType::Symlink => Some(FileStatus {
            mode,
            size: stat.st_size.try_into().ok()?,
            inode: stat.st_ino.into(),
            ctime_ns: i64::from(stat.st_ctime)
                .wrapping_mul(1_000_000_000)
                .wrapping_add(stat.st_ctime_nsec.try_into().ok()?),
            is_racy: timestamp.is_some_and(|timestamp| !timestamp.is_newer_than(stat)),
        }),
        _ => None,
    }
}

/// Opens the content of the file or symbolic link at `path`. Returns `None` if it no longer exists.
pub(super) fn open_content(
    repo: &Repo,
    path: &RepoPath,
) -> std::io::Result<Option<Box<dyn std::io::Read>>> {
    use rustix::fs::{Mode, OFlags};
    let full_path = repo.to_absolute_path(path);
    // `NONBLOCK` keeps the call from hanging if a FIFO has replaced the file.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    match rustix::fs::open(&full_path, flags, Mode::empty()) {
        Ok(descriptor) => Ok(Some(Box::new(File::from(descriptor)))),
        Err(rustix::io::Errno::LOOP) => {
            let target = fs::read_link(&full_path)?
                .into_os_string()
                .into_encoded_bytes();
            Ok(Some(Box::new(std::io::Cursor::new(target))))
        }
        Err(errno) if errno.kind() == ErrorKind::NotFound => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}
