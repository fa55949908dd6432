//! Verdicts and waivers by whoever runs twogate.
//!
//! They do not wait for the lane's lock, so that the user can overrule a running review.

use super::checks::{are_checks_due, run_checks};
use super::model_review::warn_if_config_modified;
use super::release::withdraw_receipt;
use super::status::{Status, build_status};
use crate::lane::confirmation::ensure_confirmed;
use crate::lane::context::LaneContext;
use crate::lane::locks::ReadLock;
use crate::lane::observe::LaneView;
use crate::lane::reconcile::load_view;
use crate::lane::secrets::ensure_caller_can_review;
use crate::lane::session::LaneSession;
use crate::model::command::{self, ApprovalInput};
use crate::model::{Change, Event, FindingId, Gate, Lane, LaneName};
use crate::{Error, Result, text};

pub(in crate::lane) fn approve(
    lanes: &LaneContext,
    name: &LaneName,
    gate: Gate,
    note: &str,
) -> Result<Status> {
    let note = &lanes.redact(&text::strip_control_codes(note))?;
    let record_approval = |view: &LaneView, change| {
        let input = ApprovalInput {
            gate,
            reviewer: &lanes.reviewer,
            note,
            change,
        };
        record_decision(lanes, view, |lane| {
            Ok(command::decide_approval(lane, &view.observation, input)?)
        })
    };
    if gate == Gate::Plan {
        let session = LaneSession::without_locks(lanes, name)?;
        session
            .lane()
            .get_shown_subject(&session.observation, gate)?;
        if !session.lane().is_plan_ready(&session.decode_plan()?) {
            lanes.warn(
                "the plan does not say `READY: yes`, so it may have open questions".to_owned(),
            );
        }
        session.store_plan()?;
        return record_approval(&session, Change::default());
    }
    let session = LaneSession::<ReadLock>::open(lanes, name, "approve")?;
    if let Ok(diff) = session.lane().get_diff_key(&session.observation) {
        ensure_caller_can_review(lanes, &session, &diff)?;
    }
    session
        .lane()
        .get_shown_subject(&session.observation, gate)?;
    ensure_confirmed(lanes, &session, "approve")?;
    let diff = session.lane().get_diff_key(&session.observation)?;
    let settings = session.load_settings()?;
    warn_if_config_modified(lanes, &session)?;
    let approve_diff = |view: &LaneView| {
        view.lane().ensure_checks_passed(gate)?;
        record_approval(view, view.repo.diff_trees(&diff.base, &diff.tree)?)
    };
    if are_checks_due(session.lane(), &settings, &diff) {
        approve_diff(&run_checks(session.lock_lane("approve")?, &settings)?.view)
    } else {
        approve_diff(&session)
    }
}

pub(in crate::lane) fn reject(
    lanes: &LaneContext,
    name: &LaneName,
    gate: Gate,
    note: &str,
) -> Result<Status> {
    let note = lanes.redact(&require_text(
        note,
        "note",
        &format!("reject {name} {gate} NOTE"),
    )?)?;
    let record_rejection = |view: &LaneView| {
        record_decision(lanes, view, |lane| {
            let event =
                command::decide_rejection(lane, &view.observation, gate, &lanes.reviewer, &note)?;
            withdraw_receipt(lanes, view)?;
            Ok(event)
        })
    };
    match gate {
        Gate::Plan => record_rejection(&LaneSession::without_locks(lanes, name)?.view),
        Gate::Review => {
            record_rejection(&LaneSession::<ReadLock>::open(lanes, name, "reject")?.view)
        }
    }
}

pub(in crate::lane) fn waive(
    lanes: &LaneContext,
    name: &LaneName,
    finding: FindingId,
    reason: &str,
) -> Result<Status> {
    let reason = lanes.redact(&require_text(
        reason,
        "reason",
        &format!("waive {name} {finding} REASON"),
    )?)?;
    let session = LaneSession::without_locks(lanes, name)?;
    ensure_confirmed(lanes, &session, "waive")?;
    record_decision(lanes, &session, |lane| {
        Ok(command::decide_waiver(
            lane,
            finding,
            &lanes.reviewer,
            &reason,
        )?)
    })
}

/// Calls `decide` with the current journal, and appends its event under the same journal lock.
fn record_decision(
    lanes: &LaneContext,
    view: &LaneView,
    decide: impl FnOnce(&Lane) -> Result<Event>,
) -> Result<Status> {
    lanes
        .store
        .append(view.name(), |record| Ok(vec![decide(&record.lane)?]))?;
    // An approval can reveal an unapproved commit, or complete a landing.
    let mut view = load_view(lanes, view.name(), &view.to_cache())?;
    // The status is for the time after this command has exited.
    view.observation.is_busy = false;
    build_status(lanes, &view)
}

fn require_text(input: &str, parameter: &str, usage: &str) -> Result<String> {
    let text = text::strip_control_codes(input).trim().to_owned();
    if text.is_empty() {
        return Err(Error::input(
            format!("the {parameter} is empty"),
            format!("say why: `twogate {usage}`"),
        ));
    }
    Ok(text)
}
