//! Selects and records the provider that plans and writes.

use super::context::LaneContext;
use super::locks::LaneLock;
use super::observe::LaneView;
use super::options::Options;
use super::reconcile::reconcile;
use super::scan::WorktreeCache;
use crate::model::{FailureKind, Lane, LaneName, Provider, command};
use crate::provider::{self, Capability};
use crate::{Error, Result};

/// Returns the writer that the next turn of `name` would have. The lane need not exist.
pub(super) fn resolve_writer(
    lanes: &LaneContext,
    name: &LaneName,
    options: &Options,
) -> Result<Provider> {
    if let Some(writer) = options.writer {
        return Ok(writer);
    }
    match lanes.store.load(name)? {
        Some(record) if record.lane.is_open() => {
            resolve_lane_writer(lanes, &LaneView::without_observation(lanes, name)?)
        }
        _ => Ok(lanes
            .load_head_settings()?
            .writer
            .unwrap_or(Provider::DEFAULT_WRITER)),
    }
}

/// Loads the settings only for a lane that has no recorded writer.
pub(super) fn resolve_lane_writer(lanes: &LaneContext, view: &LaneView) -> Result<Provider> {
    match view.lane().writer {
        Some(writer) => Ok(writer),
        None => Ok(view.lane().select_writer(view.load_settings(lanes)?.writer)),
    }
}

/// Fails if `writer`, the writer of `lane`, is not installed or lacks `capability`.
pub(super) fn check_writer(
    lanes: &LaneContext,
    lane: &Lane,
    writer: Provider,
    capability: Capability,
) -> Result<()> {
    let mut result = provider::check_capability(&lanes.context, writer, capability);
    // `CL_WRITER`, which the hint names, does not apply to a lane with a recorded writer.
    if let Err(Error::Provider(failures)) = &mut result
        && let [failure] = failures.as_mut_slice()
        && failure.kind == FailureKind::Missing
        && lane.writer.is_some()
    {
        let name = &lane.name;
        let command = if lane.get_thread().is_some() {
            "plan"
        } else {
            "run"
        };
        failure.hint = format!(
            "{}; `{name}` keeps its writer until you run `twogate {command} {name} --writer PROVIDER`",
            failure.hint
        );
    }
    result
}

/// Records the `requested` writer, if any. `opens_thread` is whether the command plans anew.
pub(super) fn record_writer(
    lanes: &LaneContext,
    name: &LaneName,
    _lock: &LaneLock,
    requested: Option<Provider>,
    opens_thread: bool,
) -> Result<()> {
    if let Some(writer) = requested {
        // The observation ends an interrupted turn, which is read with the previous writer.
        let view =
            reconcile::<LaneLock>(lanes, lanes.load_record(name)?, &WorktreeCache::shallow())?;
        lanes.append(
            name,
            command::decide_writer(view.lane(), writer, opens_thread)?,
        )?;
    }
    Ok(())
}
