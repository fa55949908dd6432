//! Classifies the ignored paths that build tools and package managers regenerate.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Path suffixes of caches and installed dependencies.
const CACHE_SUFFIXES: &[&str] = &[
    "/node_modules",
    "/__pycache__",
    ".egg-info",
    ".pyc",
    ".tsbuildinfo",
    "/.DS_Store",
    "/.coverage",
    "/.eslintcache",
    "/.next",
    "/.turbo",
];

/// Files that mark their directory as a cache (<https://bford.info/cachedir/>) or as a Python
/// environment.
const CACHE_MARKER_FILES: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];

/// Whether a tool regenerates the ignored file or directory at `path`, so that deleting it loses
/// nothing.
pub fn is_cache(path: &Path) -> bool {
    CACHE_SUFFIXES
        .iter()
        .any(|suffix| path.as_os_str().as_bytes().ends_with(suffix.as_bytes()))
        || CACHE_MARKER_FILES
            .iter()
            .any(|marker| path.join(marker).exists())
}

/// Names of directories that a package manager fills.
const DEPENDENCY_DIRECTORIES: &[&str] = &[
    "node_modules",
    "bower_components",
    "site-packages",
    "Pods",
    ".tox",
];

/// Names of entries that mark their directory as a Python or conda environment.
const DEPENDENCY_MARKERS: &[&str] = &["pyvenv.cfg", "conda-meta"];

/// Names of cache directories, which tools also create inside a dependency directory.
const CACHE_DIRECTORIES: &[&str] = &[
    "__pycache__",
    ".cache",
    ".vite",
    ".vite-temp",
    ".next",
    ".turbo",
];

/// Names of build directories. Packages use the same names for the code that they ship.
const BUILD_DIRECTORIES: &[&str] = &[
    "build",
    "_build",
    "dist",
    "target",
    ".gradle",
    ".nuxt",
    ".svelte-kit",
];

/// Names of files that mark their directory as build output.
const BUILD_MARKERS: &[&str] = &["CACHEDIR.TAG", "CMakeCache.txt"];

/// Name suffixes of files that a compiler or another tool regenerates.
const BUILD_FILE_SUFFIXES: &[&str] = &[
    ".o",
    ".o.cmd",
    ".o.d",
    ".lo",
    ".ko",
    ".class",
    ".tsbuildinfo",
    ".DS_Store",
    ".coverage",
    ".eslintcache",
];

/// What an ignored path contains.
///
/// This decides what a checkpoint stores and how a change is reported. It is broader than
/// [`is_cache`], so it must never justify a deletion.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    /// Content that may exist nowhere else.
    UserData,
    /// Installed packages.
    Dependency,
    /// Build output and caches.
    BuildOutput,
}

impl Category {
    /// Returns the category of the directory `name` in a directory of this category. `contains`
    /// tests whether it has an entry of a given name.
    pub fn classify_directory(self, name: &[u8], contains: impl Fn(&str) -> bool) -> Self {
        let is_named = |names: &[&str]| names.iter().any(|candidate| candidate.as_bytes() == name);
        if is_named(CACHE_DIRECTORIES) {
            return Self::BuildOutput;
        }
        match self {
            // An editable install, such as `.venv/src/lib`, is a repository that the user works in.
            Self::Dependency if contains(".git") => Self::UserData,
            // A marker file here must not turn a modified dependency into unnamed build output.
            Self::Dependency | Self::BuildOutput => self,
            Self::UserData if contains(".git") => self,
            Self::UserData if is_named(DEPENDENCY_DIRECTORIES) => Self::Dependency,
            Self::UserData if is_named(BUILD_DIRECTORIES) || name.ends_with(b".egg-info") => {
                Self::BuildOutput
            }
            Self::UserData => Self::from_markers(contains),
        }
    }

    /// Returns the category that a directory's marker files declare.
    pub fn from_markers(contains: impl Fn(&str) -> bool) -> Self {
        if DEPENDENCY_MARKERS.iter().any(|marker| contains(marker)) {
            Self::Dependency
        } else if BUILD_MARKERS.iter().any(|marker| contains(marker)) {
            Self::BuildOutput
        } else {
            Self::UserData
        }
    }

    /// Returns the category of the file `name` in a directory of this category.
    pub fn classify_file(self, name: &[u8]) -> Self {
        let is_build_file = || {
            BUILD_FILE_SUFFIXES
                .iter()
                .any(|suffix| name.ends_with(suffix.as_bytes()))
        };
        if self == Self::UserData && (name.ends_with(b".pyc") || is_build_file()) {
            Self::BuildOutput
        } else {
            self
        }
    }
}
