//! All access to git: repository discovery, worktree snapshots, diffs and history.

mod branches;
mod cache;
mod case;
mod checkout;
mod command;
mod commit;
mod config;
mod config_hash;
mod diff;
mod discovery;
mod drivers;
mod environment;
mod fast_forward;
mod file_hash;
mod file_list;
mod history;
mod hooks;
mod ignored;
mod index;
mod index_cache;
mod merge;
mod nested;
mod objects;
mod output_files;
mod parallel;
mod plumbing;
mod private_checkout;
mod provenance;
mod provider_env;
mod reachability;
mod refs;
mod render;
mod repo;
mod scan;
mod selection;
mod simulation;
mod snapshot;
mod staged;
mod stash;
mod stat;
mod submodule;
#[cfg(test)]
pub mod tests;
mod tree_listing;
mod unpushed;
mod unversioned;
mod worktree;
mod worktree_links;
mod worktree_list;

pub use branches::Branch;
pub use checkout::AttributeSource;
pub use commit::{CommitOutcome, CommitRequest};
pub use config::GitConfig;
pub use environment::{GitProgram, remove_repo_variables};
pub use history::{Commit, Head, RemoteCommits, strip_origin};
pub use hooks::PRE_PUSH_SCRIPT;
pub use merge::{ConflictSides, ConflictedMerge, MergeResult};
pub use output_files::{ContentPrefix, OutputRegistration};
pub use parallel::map_in_parallel;
pub use plumbing::GITLINK_MODE;
pub use private_checkout::{CheckoutContent, PrivateCheckout, find_checkout_source};
pub use refs::{PushConfig, RemoteDirection};
pub use render::{
    FileStat, MAX_CONTENT_BYTES, RenderedDiff, RenderedFile, Unquoted, UnquotedReason,
};
pub use repo::Repo;
pub use scan::Scan;
pub use simulation::{Pathspecs, create_index_copy, generate_index_path};
pub use snapshot::Snapshot;
pub use staged::IndexUpdate;
pub use stat::{FsTimestamp, StatCursor};
pub use unversioned::list_submodule_dirs;
use {
    command::GitCommand,
    plumbing::{join_nul, parse_id, split_nul},
};
