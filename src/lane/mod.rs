//! The loop: a lane from brief to release.
//!
//! Every operation locks the lane, replays its journal, observes its worktree, asks `model` for a
//! decision, records the intent, acts, and records the outcome.
//!
//! ```no_run
//! use twogate::lane::{Brief, Lanes, Options};
//! use twogate::model::Gate;
//!
//! let context = twogate::Context::new(std::env::current_dir()?, std::env::vars_os().collect());
//! let (lanes, auth, options) = (Lanes::open(&context)?, "auth".parse()?, Options::default());
//!
//! let plan = lanes.plan(&auth, Some(&Brief::from("Rate-limit the login route")), &options)?;
//! println!("{}", plan.text);
//! lanes.displayed(&plan.display)?;
//! lanes.approve(&auth, Gate::Plan, "the contracts hold")?;
//!
//! lanes.implement(&auth, &options)?;
//! if lanes.gate(&auth, &options)?.approved() {
//!     lanes.release(&auth)?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod api;
mod base_retention;
mod broken;
mod confirmation;
mod conflicts;
mod context;
mod driver;
mod instructions;
mod interrupted_turn;
mod job;
mod journal_queries;
mod locks;
mod notification;
mod observe;
mod ops;
mod options;
mod output_files;
mod prompt;
mod publication_gate;
mod queue;
mod queue_job;
mod rate_limit;
mod reconcile;
mod scan;
mod secrets;
mod session;
mod side_effects;
mod tracking;
mod turn;
mod turn_changes;
mod uncommitted;
mod worktree;
mod writer;

pub use crate::review::PrunedReviews;
pub use api::Lanes;
pub use broken::BrokenLane;
pub use driver::{RunResult, WaveResult};
pub use notification::notify;
pub use ops::adopt::AdoptResult;
pub use ops::land::{LandOptions, LandResult};
pub use ops::outcome::StopSummary;
pub use ops::prune::{PruneResult, PrunedLane};
pub use ops::rebase::RebaseResult;
pub use ops::release::{CommitResult, ReleaseResult};
pub use ops::review::{AdvisoryReview, GateResult, ReviewerResponse};
pub use ops::show::{ChangedFile, ReviewMaterial};
pub use ops::status::{Status, StatusList, UsageSummary};
pub use ops::undo::{UndoOptions, UndoSummary};
pub use ops::write::{ReviseResult, WriteResult};
pub use options::{AdoptOptions, Brief, DisplayToken, Options, QueueOptions, RunOptions};
pub use output_files::OutputFiles;
pub use queue::{BriefFile, BriefOutcome, BriefResult, QueueResult};
pub(crate) use {
    confirmation::{CONFIRMATION_VARIABLE, is_confirmation_required},
    ops::status::LaneSnapshot,
    publication_gate::{PublicationGate, PublishedTip, Violation},
};

#[doc(hidden)]
pub use {
    crate::store::{JournalEntry, JournalError, LaneRecord, parse_journal},
    job::{CancelWatcher, JobOutput, JobResult, WaitResult},
    side_effects::format_undo_command,
};
