//! Hashes the settings outside the tree that decide which files git adds and how it converts them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::config::GitConfig;
use super::plumbing::split_nul;
use super::repo::Repo;
use super::stat::hash_value;
use crate::Result;
use crate::model::GitRulesHash;

/// Hashes of the settings, grouped by what depends on them.
pub(super) struct ConfigHashes {
    /// The settings that an approval is bound to.
    pub rules: GitRulesHash,
    /// The settings that the file list depends on.
    pub file_list: u64,
    /// The settings that a file's blob and mode depend on.
    pub conversion: u64,
}

const FILE_LIST_KEY_PREFIXES: [&str; 4] = [
    "core.ignorecase",
    "core.precomposeunicode",
    "core.sparsecheckout",
    "sparse.",
];
const CONVERSION_KEY_PREFIXES: [&str; 8] = [
    "attr.",
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.symlinks",
    "filter.",
    "lfs.extension.",
];

impl Repo {
    /// Reloads git's configuration and hashes it.
    pub(super) fn compute_config_hashes(&self) -> Result<ConfigHashes> {
        let cached = self
            .config_cache
            .replace(self.program.load_config(&self.root)?);
        let config = &cached.config;
        let info_directory = self.common_dir.join("info");
        let exclude_hashes = [
            hash_rules_file(&info_directory.join("exclude")),
            hash_rules_file(&self.find_global_file(config, "core.excludesfile", "ignore")?),
        ];
        let attribute_hashes = [
            hash_rules_file(&info_directory.join("attributes")),
            hash_rules_file(&self.find_global_file(config, "core.attributesfile", "attributes")?),
        ];
        let system_attributes_hash = hash_rules_file(Path::new("/etc/gitattributes"));
        let filters_hash = GitRulesHash::compute(serialize_settings(config, &["filter."]));
        let rules: String = exclude_hashes
            .iter()
            .chain(&attribute_hashes)
            .chain([&filters_hash])
            .map(GitRulesHash::as_str)
            .collect();
        let file_list_settings = serialize_settings(config, &FILE_LIST_KEY_PREFIXES);
        let conversion_settings = serialize_settings(config, &CONVERSION_KEY_PREFIXES);
        Ok(ConfigHashes {
            rules: GitRulesHash::compute(rules),
            file_list: hash_value((exclude_hashes, file_list_settings)),
            conversion: hash_value((
                attribute_hashes,
                system_attributes_hash,
                conversion_settings,
            )),
        })
    }

    /// Resolves the file that `key` names, by the rules in git-config(1).
    fn find_global_file(
        &self,
        config: &GitConfig,
        key: &str,
        default_name: &str,
    ) -> Result<PathBuf> {
        let to_path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
        let env = &self.context().env;
        let home = PathBuf::from(env.get("HOME").unwrap_or_default());
        let path = match config.get_value(key.as_bytes()) {
            Some([b'~', b'/', relative_path @ ..]) => home.join(to_path(relative_path)),
            Some([b'~' | b'%' | b':', ..]) => {
                let query = self.git(["config", "-z", "--type=path", key]);
                let output = query.run_query()?.unwrap_or_default();
                to_path(split_nul(&output).next().unwrap_or_default())
            }
            Some(path) => to_path(path),
            None => env
                .get("XDG_CONFIG_HOME")
                .map_or_else(|| home.join(".config"), PathBuf::from)
                .join("git")
                .join(default_name),
        };
        Ok(self.root.join(path))
    }
}

/// Serializes the effective settings whose keys start with one of `key_prefixes`, sorted, as
/// `KEY LF VALUE NUL` records. Stored approvals are bound to a hash of this format.
fn serialize_settings(config: &GitConfig, key_prefixes: &[&str]) -> Vec<u8> {
    let has_prefix = |key: &[u8]| {
        key_prefixes
            .iter()
            .any(|prefix| key.starts_with(prefix.as_bytes()))
    };
    // A later value overrides an earlier one.
    let settings: BTreeMap<_, _> = config
        .entries()
        .iter()
        .filter(|entry| has_prefix(&entry.key))
        .map(|entry| (&entry.key, &entry.value))
        .collect();
    let mut bytes = Vec::new();
    for (key, value) in settings {
        bytes.extend(key);
        if let Some(value) = value {
            bytes.push(b'\n');
            bytes.extend(value);
        }
        bytes.push(0);
    }
    bytes
}

/// Hashes an ignore or attributes file. Like git, it treats an unreadable file as empty.
pub(super) fn hash_rules_file(path: &Path) -> GitRulesHash {
    let content = if path.is_file() {
        std::fs::read(path).unwrap_or_default()
    } else {
        Vec::new()
    };
    GitRulesHash::compute(content)
}
