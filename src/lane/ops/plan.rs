//! Planning: a new thread for a brief, and notes to that thread until the plan is approved.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::show::{ReviewMaterial, build_review_material};
use crate::containment::{self, Containment, Workload};
use crate::lane::context::LaneContext;
use crate::lane::instructions;
use crate::lane::locks::LaneLock;
use crate::lane::observe::LaneView;
use crate::lane::options::{Brief, Options};
use crate::lane::reconcile::reconcile;
use crate::lane::scan::WorktreeCache;
use crate::lane::session::LaneSession;
use crate::lane::{prompt, turn, worktree, writer};
use crate::model::{Event, Gate, LaneName, RepoPath, ThreadId, command};
use crate::provider::{self, Access, Capability, TurnRequest};
use crate::{Error, Result};

pub(in crate::lane) fn plan(
    lanes: &LaneContext,
    name: &LaneName,
    brief: Option<&Brief>,
    options: &Options,
) -> Result<ReviewMaterial> {
    let brief = redact_brief(lanes, brief)?;
    let lock = lock_for_planning(lanes, name, brief.as_ref(), options)?;
    if let Some(brief) = &brief {
        open_lane(lanes, name, &lock, brief, options)?;
    }
    writer::record_writer(lanes, name, &lock, options.writer, true)?;
    worktree::create_worktree(lanes, name, &lock, options)?;
    let session = LaneSession::new(lanes, name, lock, &WorktreeCache::default())?;
    generate_plan(&session, brief.as_ref(), options)?;
    build_review_material(lanes, &session.refresh()?.view, Gate::Plan, true)
}

pub(in crate::lane) fn redact_brief(
    lanes: &LaneContext,
    brief: Option<&Brief>,
) -> Result<Option<Brief>> {
    let Some(brief) = brief else {
        return Ok(None);
    };
    let redactor = containment::load_redactor(&lanes.context, lanes.repo.root())?;
    Ok(Some(Brief {
        text: redactor.redact(&brief.text).into_owned(),
        file: brief.file.clone(),
    }))
}

/// Locks a lane that need not exist yet, after checking that planning can start.
pub(in crate::lane) fn lock_for_planning(
    lanes: &LaneContext,
    name: &LaneName,
    brief: Option<&Brief>,
    options: &Options,
) -> Result<LaneLock> {
    match brief {
        Some(brief) if brief.text.trim().is_empty() => {
            return Err(Error::input(
                "the brief is empty",
                format!("give one: `twogate plan {name} BRIEF`, or `twogate plan {name} -m TEXT`"),
            ));
        }
        Some(brief) => {
            provider::check_prompt(&brief.text)?;
            ensure_distinct_name(lanes, name)?;
        }
        None => lanes.load_record(name)?.lane.ensure_open()?,
    }
    let writer = writer::resolve_writer(lanes, name, options)?;
    provider::check_capability(&lanes.context, writer, Capability::Plan)?;
    LaneLock::acquire(lanes, name, "plan")
}

/// On a case-insensitive file system, two names that differ only in case would share a journal.
pub(super) fn ensure_distinct_name(lanes: &LaneContext, name: &LaneName) -> Result<()> {
    let existing = lanes.list_lane_names()?;
    match existing
        .iter()
        .find(|other| other.as_str().eq_ignore_ascii_case(name.as_str()))
    {
        Some(other) if !existing.contains(name) => Err(Error::input(
            format!("`{name}` differs from the lane `{other}` only in case"),
            format!("use `{other}`, or choose another name"),
        )),
        _ => Ok(()),
    }
}

/// Opens the lane unless it is open, and stores `brief`.
pub(in crate::lane) fn open_lane(
    lanes: &LaneContext,
    name: &LaneName,
    _lock: &LaneLock,
    brief: &Brief,
    options: &Options,
) -> Result<()> {
    // The observation closes a lane whose change has landed.
    let existing = match lanes.store.load(name)? {
        Some(record) => Some(reconcile::<LaneLock>(
            lanes,
            record,
            &WorktreeCache::shallow(),
        )?),
        None => None,
    };
    let lane = existing.as_ref().map(LaneView::lane);
    let open_event = command::decide_open(lane, lanes.repo.worktree_name());
    let record = match (open_event, existing) {
        (None, Some(view)) => view.record,
        (open_event, _) => {
            if options.setup.is_some() && !options.worktree {
                return Err(worktree::reject_setup_without_worktree());
            }
            worktree::check_new_lane(lanes, options)?;
            lanes.append(name, open_event)?
        }
    };
    let hash = record.store_blob(brief.trim().as_bytes())?;
    if let Some(event) = command::decide_brief(&record.lane, &hash) {
        lanes.append(name, [event])?;
    }
    brief
        .file
        .iter()
        .try_for_each(|file| exclude_path(lanes, file))
}

/// Plans `brief`, or else the lane's own, on a new thread. An interrupted attempt continues.
pub(in crate::lane) fn generate_plan(
    session: &LaneSession<LaneLock>,
    brief: Option<&Brief>,
    options: &Options,
) -> Result<()> {
    let hash = brief.map(Brief::compute_hash);
    let turn = command::decide_plan(session.lane(), &session.observation, hash.as_ref())?;
    session
        .lanes
        .report_phase(format!("{}: planning", session.name()));
    let text = session.record.load_text(turn.brief.as_str())?;
    let prompt = prompt::build_plan_prompt(&text, session.lane(), turn.thread.is_some());
    run_planning_turn(session, turn.start, turn.thread.as_ref(), &prompt, options)
}

/// Sends the open findings and `notes` to the thread, read-only, and stores the revised plan.
pub(in crate::lane) fn revise_plan(
    session: &LaneSession<LaneLock>,
    notes: Option<&str>,
    options: &Options,
) -> Result<()> {
    let start = command::decide_replan(session.lane(), &session.observation, notes)?;
    let mut lane = session.lane().clone();
    lane.apply(&start);
    session
        .lanes
        .report_phase(format!("{}: revising the plan", lane.name));
    let thread = lane.get_thread();
    let prompt = prompt::build_replan_prompt(session, &lane)?;
    run_planning_turn(session, start, thread, &prompt, options)
}

fn run_planning_turn(
    session: &LaneSession<LaneLock>,
    start: Event,
    thread: Option<&ThreadId>,
    prompt: &str,
    options: &Options,
) -> Result<()> {
    let lanes = session.lanes;
    let settings = &session.load_settings()?;
    let repo = &session.repo;
    let containment = &Containment::new(&lanes.context, repo.root(), Workload::Plan, settings)?;
    let request = TurnRequest {
        settings,
        containment,
        access: Access::Plan,
        thread,
        instructions: &instructions::format_for_thread(session)?,
        prompt,
    };
    turn::run_turn(session, start, &request, options.timeout)?;
    // Reading the plan moves the staged file into place.
    lanes.load_record(session.name())?.read_plan()?;
    Ok(())
}

/// Excludes the untracked `file` from the change of each lane that has written in this worktree.
pub(in crate::lane) fn exclude_path(lanes: &LaneContext, file: &Path) -> Result<()> {
    let Ok(file) = lanes.context.cwd.join(file).canonicalize() else {
        return Ok(());
    };
    let Ok(relative_path) = file.strip_prefix(lanes.repo.root()) else {
        return Ok(());
    };
    let path = RepoPath::new(relative_path.as_os_str().as_bytes());
    let mut affected_lanes = lanes.list_worktree_lanes(lanes.repo.worktree_name())?;
    affected_lanes.retain(|lane| {
        lane.work.as_ref().is_some_and(|work| {
            let is_approved = work
                .approval
                .as_ref()
                .is_some_and(|approval| approval.change.0.contains_key(&path));
            !work.excluded_paths.contains(&path)
                && !work.written_versions.contains_key(&path)
                && !is_approved
        })
    });
    if !affected_lanes.is_empty() && lanes.repo.list_untracked()?.contains(&path) {
        for lane in affected_lanes {
            lanes.append(&lane.name, [Event::PathExcluded { path: path.clone() }])?;
        }
    }
    Ok(())
}
