//! `adopt` and `--no-plan`: lanes whose plan is supplied by the caller.

use std::collections::BTreeSet;

use serde::Serialize;

use super::plan::ensure_distinct_name;
use super::status::{Status, build_status};
use crate::config::{Settings, Source};
use crate::git::Repo;
use crate::lane::context::LaneContext;
use crate::lane::locks::{LaneLock, find_active_writer};
use crate::lane::observe::LaneView;
use crate::lane::options::{AdoptOptions, Brief};
use crate::lane::reconcile::{list_checked_out_lanes, reconcile};
use crate::lane::scan::WorktreeCache;
use crate::lane::session::LaneSession;
use crate::lane::writer::record_writer;
use crate::model::command::{self, AdoptAction};
use crate::model::{
    AdoptedChange, Base, CloseReason, CommitId, ContentHash, Event, Lane, LaneLocation, LaneName,
    PlanHash, PlanSource, Refusal, RefusalReason, RepoPath, SuppliedPlan,
};
use crate::store::LaneRecord;
use crate::{Error, Result, provider, review, text};

/// What [`Lanes::adopt`](crate::lane::Lanes::adopt) did.
#[derive(Debug, Clone, Serialize)]
pub struct AdoptResult {
    /// The number of commits that this call adopted.
    #[serde(rename = "commits")]
    pub commit_count: usize,
    /// The changed paths that this call adopted. Empty if the lane had the change already.
    pub paths: Vec<RepoPath>,
    /// The lane's status afterwards.
    pub status: Status,
}

pub(in crate::lane) fn adopt(
    lanes: &LaneContext,
    name: &LaneName,
    options: &AdoptOptions,
) -> Result<AdoptResult> {
    ensure_distinct_name(lanes, name)?;
    let intent = options.intent.as_deref();
    let intent = intent
        .map(|text| parse_intent(lanes, name, text))
        .transpose()?;
    let requested_base = match options.base.as_deref() {
        Some(revision) => Some(find_base(&lanes.repo, Some(revision))?),
        None => None,
    };
    let lock = LaneLock::acquire(lanes, name, "adopt")?;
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
    let action = command::select_adopt_action(lane, requested_base.as_ref())?;
    let mut commit_count = 0;
    let mut paths = Vec::new();
    if let (AdoptAction::Update, Some(view)) = (action, &existing) {
        ensure_checked_out_here(lanes, view)?;
        record_writer(lanes, name, &lock, options.writer, false)?;
        update_intent(lanes, view, intent)?;
    } else {
        let base = match requested_base {
            Some(base) => base,
            None => select_default_base(&lanes.repo, lane)?,
        };
        // Every later command reads these settings, so an invalid file would leave the lane stuck.
        Settings::load(&lanes.context, Source::Tree(&lanes.repo, &base.tree))?;
        let change = read_change(lanes, name, lane, base)?;
        let intent = match intent {
            Some(intent) => intent,
            None => read_commit_messages(lanes, name, &change)?,
        };
        commit_count = change.commits.len();
        paths.extend(change.change.paths().cloned());
        record_adoption(lanes, name, action, &intent, change)?;
        record_writer(lanes, name, &lock, options.writer, false)?;
    }
    let session = LaneSession::new(lanes, name, lock, &WorktreeCache::default())?;
    Ok(AdoptResult {
        commit_count,
        paths,
        status: build_status(lanes, &session)?,
    })
}

/// Makes `brief`, or else the lane's own, its approved plan. Returns whether it did.
pub(in crate::lane) fn supply_brief(
    session: &LaneSession<LaneLock>,
    brief: Option<&Brief>,
) -> Result<bool> {
    let lane = session.lane();
    let text = match (brief, lane.get_brief()) {
        (Some(brief), _) => brief.trim().to_owned(),
        (None, Some(hash)) => session.record.load_text(hash.as_str())?,
        (None, None) => return Ok(lane.refuse(RefusalReason::NoBrief)?),
    };
    let plan = describe_plan(session.lanes, PlanSource::Brief, &text);
    let Some(event) = command::decide_brief_plan(lane, plan) else {
        return Ok(false);
    };
    record_plan(session.lanes, &session.record, &text, event)?;
    Ok(true)
}

fn parse_intent(lanes: &LaneContext, name: &LaneName, text: &str) -> Result<String> {
    if text.trim().is_empty() {
        return Err(build_no_intent_error(name, "the intent is empty"));
    }
    provider::check_prompt(text)?;
    lanes.redact(text.trim())
}

fn build_no_intent_error(name: &LaneName, cause: &str) -> Error {
    Error::input(
        cause,
        format!("say what the change is for: `twogate adopt {name} -m INTENT`"),
    )
}

fn read_commit_messages(
    lanes: &LaneContext,
    name: &LaneName,
    change: &AdoptedChange,
) -> Result<String> {
    let messages = match lanes.repo.read_head()?.commit {
        Some(tip) => lanes
            .repo
            .list_commit_messages(&tip, change.base.commit.as_ref())?,
        None => Vec::new(),
    };
    if messages.is_empty() {
        let cause = "the change has no commit message that states its purpose";
        return Err(build_no_intent_error(name, cause));
    }
    parse_intent(
        lanes,
        name,
        &text::strip_control_codes(&messages.join("\n\n")),
    )
}

fn find_base(repo: &Repo, requested: Option<&str>) -> Result<Base> {
    Ok(review::ForkPoint::find_for_head(repo, &repo.read_head()?, requested)?.base)
}

/// Returns the base that `validate` would use, or the later commit at which `lane` landed.
fn select_default_base(repo: &Repo, lane: Option<&Lane>) -> Result<Base> {
    let base = find_base(repo, None)?;
    if let Some(landed) = lane.and_then(get_landed_commit)
        && let Some((commit, tree)) = repo.resolve_commit(landed.as_str())?
        && repo.is_reachable_from(&commit, repo.read_head()?.commit.as_ref())?
        && !repo.is_reachable_from(&commit, base.commit.as_ref())?
    {
        return Ok(Base {
            commit: Some(commit),
            tree,
        });
    }
    Ok(base)
}

fn get_landed_commit(lane: &Lane) -> Option<&CommitId> {
    match &lane.close_reason {
        Some(CloseReason::Landed(commit)) => Some(commit),
        _ => None,
    }
}

/// Hashes the caller's worktree. `lane` is the existing lane, which has no open work.
fn read_change(
    lanes: &LaneContext,
    name: &LaneName,
    lane: Option<&Lane>,
    base: Base,
) -> Result<AdoptedChange> {
    let repo = &lanes.repo;
    ensure_unshared_worktree(lanes, name)?;
    let landed_lane = lane.filter(|lane| get_landed_commit(lane).is_some());
    let excluded_paths = landed_lane
        .and_then(|lane| lane.work.as_ref())
        .map_or_default(|work| work.excluded_paths.clone());
    let head = repo.read_head()?;
    let snapshot = repo
        .take_snapshot(&excluded_paths)?
        .map_err(|paths| Refusal {
            lane: name.clone(),
            reason: RefusalReason::Unhashable(paths),
        })?;
    if let Some(warning) = review::describe_secret_files(&snapshot.secret_files) {
        lanes.warn(warning);
    }
    let change = repo.diff_trees(&base.tree, &snapshot.tree)?;
    if change.is_empty() {
        let base_name = base.commit.as_ref();
        let base_name =
            base_name.map_or("an empty repository".to_owned(), |id| format!("{id:.12}"));
        return Err(Error::input(
            format!("nothing to adopt: nothing differs from {base_name}"),
            format!("name an earlier base, as in `twogate adopt {name} --base HEAD~1`"),
        ));
    }
    let commits = match &head.commit {
        Some(tip) => repo.list_commit_ids(tip, base.commit.as_ref())?,
        None => BTreeSet::new(),
    };
    Ok(AdoptedChange {
        location: LaneLocation {
            worktree: repo.worktree_name().map(str::to_owned),
            branch: head.branch,
        },
        base,
        tree: snapshot.tree,
        change,
        commits,
        excluded_paths: &excluded_paths & &snapshot.excluded_paths,
    })
}

/// Refuses if the worktree has another lane's work, which would pass as the caller's own.
fn ensure_unshared_worktree(lanes: &LaneContext, name: &LaneName) -> Result<()> {
    let worktree = lanes.repo.worktree_name();
    if let Some(writer) = find_active_writer(lanes, worktree)? {
        return Err(Error::from(Refusal {
            lane: name.clone(),
            reason: RefusalReason::WriterRunning(writer),
        }));
    }
    let Some(other) = list_checked_out_lanes(lanes, name, worktree)?.pop() else {
        return Ok(());
    };
    let other = other.name();
    Err(Error::input(
        format!("`{other}` is still open in this worktree, and its diff includes your edits"),
        format!("continue that lane: `twogate status {other}`"),
    ))
}

/// Refuses if the caller's change is not the one that the lane in `view` has adopted.
fn ensure_checked_out_here(lanes: &LaneContext, view: &LaneView) -> Result<()> {
    let is_same_worktree = view.repo.worktree_name() == lanes.repo.worktree_name();
    if is_same_worktree && !view.observation.worktree.is_not_checked_out() {
        return Ok(());
    }
    let name = view.name();
    Err(Error::input(
        format!("`{name}` is open, and its change is not checked out here"),
        format!("adopt this change under another name, or see that lane: `twogate status {name}`"),
    ))
}

fn record_adoption(
    lanes: &LaneContext,
    name: &LaneName,
    action: AdoptAction,
    text: &str,
    change: AdoptedChange,
) -> Result<()> {
    let record = if action == AdoptAction::Open {
        lanes.append(name, command::decide_open(None, lanes.repo.worktree_name()))?
    } else {
        lanes.load_record(name)?
    };
    let intent = describe_plan(lanes, PlanSource::Intent, text);
    record_plan(
        lanes,
        &record,
        text,
        Event::ChangeAdopted { intent, change },
    )?
    .mark_written()
}

/// Replaces the intent with `new_intent`, or else confirms the one in the plan file.
fn update_intent(lanes: &LaneContext, view: &LaneView, new_intent: Option<String>) -> Result<()> {
    let text = match new_intent {
        Some(text) => text,
        None if view.plan.is_none() => {
            return Ok(view.lane().refuse(RefusalReason::PlanMissing)?);
        }
        None => view.decode_plan()?.trim().to_owned(),
    };
    let intent = describe_plan(lanes, PlanSource::Intent, &text);
    if let Some(event) = command::decide_intent_update(view.lane(), &view.observation, intent)? {
        record_plan(lanes, &view.record, &text, event)?;
    }
    Ok(())
}

fn format_plan_file(text: &str) -> String {
    format!("{text}\n")
}

fn describe_plan(lanes: &LaneContext, source: PlanSource, text: &str) -> SuppliedPlan {
    SuppliedPlan {
        source,
        brief: ContentHash::compute(text),
        plan: PlanHash::compute(format_plan_file(text)),
        supplier: lanes.reviewer.clone(),
    }
}

/// Stores `text` as the brief and the plan, and appends the `event` that refers to both.
fn record_plan(
    lanes: &LaneContext,
    record: &LaneRecord,
    text: &str,
    event: Event,
) -> Result<LaneRecord> {
    record.store_blob(text.as_bytes())?;
    record.stage_plan(format_plan_file(text).as_bytes())?;
    let record = lanes.append(&record.lane.name, [event])?;
    // Reading the plan moves the staged file into place.
    record.read_plan()?;
    Ok(record)
}
