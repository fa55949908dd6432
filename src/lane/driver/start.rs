//! Opens a lane for a driver, and refuses one that cannot start.

use super::stop::record_error;
use crate::lane::context::LaneContext;
use crate::lane::locks::LaneLock;
use crate::lane::observe::LaneView;
use crate::lane::ops::{adopt, plan};
use crate::lane::options::{Brief, Options, RunOptions};
use crate::lane::reconcile::{list_checked_out_lanes, load_view};
use crate::lane::scan::{WorktreeCache, WorktreeScan};
use crate::lane::session::LaneSession;
use crate::lane::uncommitted::ensure_clean_worktree;
use crate::lane::{worktree, writer};
use crate::model::{Lane, LaneName, PlanSource, command};
use crate::provider::{self, Capability};
use crate::{Error, Result, review};

/// Records the brief and the limits. Every foreseeable refusal comes before the first call.
pub(in crate::lane) fn start_run(
    lanes: &LaneContext,
    name: &LaneName,
    brief: Option<&Brief>,
    options: &Options,
    run_options: &RunOptions,
) -> Result<()> {
    let record = lanes.store.load(name)?;
    let entry_count = record.as_ref().map_or(0, |record| record.entries.len());
    let lane = record.map(|record| record.lane);
    prepare_lane(lanes, name, lane.as_ref(), brief, options, run_options).inspect_err(|error| {
        // A run that is refused before it records anything has not started.
        if let Ok(Some(record)) = lanes.store.load(name)
            && record.entries.len() > entry_count
        {
            record_error(lanes, name, error);
        }
    })
}

fn prepare_lane(
    lanes: &LaneContext,
    name: &LaneName,
    lane: Option<&Lane>,
    brief: Option<&Brief>,
    options: &Options,
    run_options: &RunOptions,
) -> Result<()> {
    let is_open = lane.is_some_and(Lane::is_open);
    if !is_open && brief.is_some_and(|brief| command::is_new_brief(lane, &brief.compute_hash())) {
        check_new_run(lanes, name, options)?;
        if !options.worktree {
            ensure_exclusive_worktree(lanes, name, lanes.repo.worktree_name())?;
            if !run_options.allow_dirty {
                ensure_clean_worktree(name, &WorktreeScan::new(lanes.repo.clone()))?;
            }
        }
    }
    submit_brief(lanes, name, brief, options)?;
    if is_open {
        check_can_start(
            lanes,
            &load_view(lanes, name, &WorktreeCache::shallow())?,
            run_options,
        )?;
    }
    lanes.store.append(name, |record| {
        Ok(Vec::from_iter(command::decide_limits(
            &record.lane,
            run_options.limits,
        )))
    })?;
    Ok(())
}

/// Checks the settings and the providers for the lane `name`, which is not open yet.
pub(in crate::lane) fn check_new_run(
    lanes: &LaneContext,
    name: &LaneName,
    options: &Options,
) -> Result<()> {
    let settings = worktree::check_new_lane(lanes, options)?;
    let writer = writer::resolve_writer(lanes, name, options)?;
    let reviewers = options.provider.or(settings.provider);
    let reviewers = reviewers.unwrap_or(writer.get_default_reviewer());
    provider::check_capability(&lanes.context, writer, Capability::Resume)?;
    review::check_reviewers(&lanes.context, reviewers.as_slice())
}

/// Opens a lane for `brief`. Until the plan is approved, a changed brief is sent to its thread.
pub(super) fn submit_brief(
    lanes: &LaneContext,
    name: &LaneName,
    brief: Option<&Brief>,
    options: &Options,
) -> Result<()> {
    let lane = lanes.store.load(name)?.map(|record| record.lane);
    if let Some(brief) = brief
        && command::is_new_brief(lane.as_ref(), &brief.compute_hash())
    {
        let lock = plan::lock_for_planning(lanes, name, Some(brief), options)?;
        plan::open_lane(lanes, name, &lock, brief, options)?;
        writer::record_writer(lanes, name, &lock, options.writer, false)?;
        let session = LaneSession::new(lanes, name, lock, &WorktreeCache::shallow())?;
        if !(options.no_plan && adopt::supply_brief(&session, Some(brief))?) {
            replace_brief(&session, brief)?;
        }
    }
    let lane = lanes.load_record(name)?.lane;
    if lane.is_open()
        && options
            .writer
            .is_some_and(|writer| lane.writer != Some(writer))
    {
        let lock = LaneLock::acquire(lanes, name, "plan")?;
        writer::record_writer(lanes, name, &lock, options.writer, false)?;
    }
    if options.no_plan && lane.is_open() && lane.plan.is_none() {
        adopt::supply_brief(&LaneSession::open(lanes, name, "plan")?, None)?;
    } else if options.no_plan && lane.is_open() && lane.get_plan_source() == PlanSource::Generated {
        lanes.warn(format!(
            "`{name}` has a plan already, so `--no-plan` has no effect"
        ));
    }
    if lane.is_open() && worktree::needs_worktree(lanes, &lane, options)? {
        let session = LaneSession::<LaneLock>::open(lanes, name, "plan")?;
        worktree::create_worktree(lanes, name, &session.locks, options)?;
    }
    Ok(())
}

fn replace_brief(session: &LaneSession<LaneLock>, brief: &Brief) -> Result<()> {
    let lane = session.lane();
    if let Some(event) =
        command::decide_brief_replacement(lane, &session.observation, &brief.compute_hash())
    {
        session.append([event])?;
    } else if lane.plan.is_some() {
        session.lanes.warn(format!(
            "the plan was approved for another brief, so this one is not used; \
             `twogate plan {} BRIEF` plans again",
            lane.name
        ));
    }
    Ok(())
}

/// Refuses a first write in a worktree with another lane's work or the user's uncommitted edits.
pub(super) fn check_can_start(
    lanes: &LaneContext,
    view: &LaneView,
    run_options: &RunOptions,
) -> Result<()> {
    let lane = view.lane();
    if lane.work.is_some() || !lane.is_open() || view.observation.is_busy {
        return Ok(());
    }
    ensure_exclusive_worktree(lanes, &lane.name, view.repo.worktree_name())?;
    // In a managed worktree, the edits come from its setup command.
    if run_options.allow_dirty || lane.managed_worktree.is_some() {
        return Ok(());
    }
    ensure_clean_worktree(&lane.name, &view.scan)
}

pub(super) fn ensure_exclusive_worktree(
    lanes: &LaneContext,
    name: &LaneName,
    worktree: Option<&str>,
) -> Result<()> {
    match list_checked_out_lanes(lanes, name, worktree)?.first() {
        Some(other) => Err(Error::input(
            format!(
                "`{}` is still open in this worktree, and two lanes there would share one diff",
                other.name()
            ),
            format!("give this lane its own: run `twogate run {name}` again with `--worktree`"),
        )),
        None => Ok(()),
    }
}
