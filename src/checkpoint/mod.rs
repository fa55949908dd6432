//! Checkpoints: byte-exact copies of the content of a worktree that no commit has.
//!
//! An [`Inventory`] lists every path that is not an unmodified tracked file, with its status.
//! Saving it stores the content of the user data files and yields a [`Checkpoint`]. A checkpoint
//! can be compared with the worktree after a turn, and restored through a [`RestorePlan`].

mod capture;
mod compare;
mod encoding;
mod entry;
mod extract;
mod inventory;
mod pack_writer;
mod restore;
mod store;
mod worktree_writer;

pub(crate) use capture::MAX_CHECKPOINT_BYTES;
pub(crate) use compare::{FileChange, summarize_ignored_changes};
pub(crate) use entry::Origin;
pub(crate) use inventory::{Inventory, InventoryScope};
pub(crate) use restore::{RestorePlan, RestoreScope};
pub(crate) use store::{Checkpoint, CheckpointStore};
