//! `queue`: runs each brief as a worktree lane, and lands it on one branch.
//!
//! It is a scheduler over the loop of `run`. Its only state is the lanes' journals and the branch,
//! so running it again continues it.

mod branch;
mod brief;
mod graph;
mod limits;
mod preflight;
mod result;
mod scheduler;
mod worker;

pub use self::brief::BriefFile;
use self::limits::QueueLimits;
pub(super) use self::preflight::check_queue;
pub use self::result::{BriefOutcome, BriefResult, QueueResult};
use self::worker::Worker;
use super::context::LaneContext;
use super::options::{Options, QueueOptions, RunOptions};
use super::queue_job;
use crate::model::Limits;
use crate::{Result, receipt};

pub(super) fn queue(
    lanes: &LaneContext,
    files: &[BriefFile],
    options: &Options,
    queue_options: &QueueOptions,
) -> Result<QueueResult> {
    let graph = check_queue(lanes, files, options, queue_options)?;
    let _queue_lock = queue_job::acquire_queue_lock(lanes)?;
    let _cancel_watcher = queue_job::watch_cancellation(lanes)?;
    queue_job::discard_job_output(lanes)?;
    let branch = queue_options.get_branch();
    branch::prepare_branch(lanes, queue_options)?;
    let limits = QueueLimits::load(lanes, &graph.briefs, queue_options.limits);
    let worker = Worker {
        lanes,
        branch,
        options: &Options {
            worktree: true,
            source_branch: Some(branch.to_owned()),
            ..options.clone()
        },
        // No lane can exceed the queue's token limit, and a lane that has it stops at a call of
        // unknown usage.
        run_options: &RunOptions {
            limits: Limits {
                seconds: None,
                ..queue_options.limits
            },
            wait_for_quota: queue_options.wait_for_quota,
            allow_dirty: false,
        },
        limits: &limits,
    };
    let briefs = scheduler::run_briefs(&graph, queue_options.job_count, |brief| {
        worker.run_brief(brief)
    })?;
    let mut merge = None;
    let mut push_receipts = None;
    if briefs.iter().any(BriefResult::has_landed) {
        merge = branch::format_merge_command(lanes, branch)?;
        push_receipts = Some(receipt::format_push_command(&lanes.repo)?);
    }
    Ok(QueueResult {
        branch: branch.to_owned(),
        duration_ms: crate::sys::to_millis(limits.get_used_time()),
        token_count: limits.count_tokens(),
        merge,
        push_receipts,
        briefs,
    })
}
