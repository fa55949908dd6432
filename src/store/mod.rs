//! Each lane's journal and blobs, under `twogate/` in the common git directory.
//!
//! Open lanes are in `lanes/` and closed ones in `closed/`, so that closed lanes do not slow a
//! gate. Only the journal decides whether a lane is open: the directory moves into `lanes/` before
//! the lane opens, and out of it after the lane closes.

mod blobs;
mod journal;
mod lanes;
mod layout;
mod record;
mod repair;

pub use journal::{JournalEntry, JournalError, parse_journal};
pub use layout::Store;
pub use record::LaneRecord;
