//! Refuses a queue's invalid input, before anything is created or called.

use std::collections::HashMap;

use super::branch::{check_branch_name, find_landed_commit};
use super::brief::{BriefFile, QueuedBrief};
use super::graph::DependencyGraph;
use crate::lane::context::LaneContext;
use crate::lane::driver::check_new_run;
use crate::lane::options::{Options, QueueOptions};
use crate::model::command::is_new_brief;
use crate::{Result, containment};

/// Parses and validates `files`. The briefs in the result are redacted.
pub(in crate::lane) fn check_queue(
    lanes: &LaneContext,
    files: &[BriefFile],
    options: &Options,
    queue_options: &QueueOptions,
) -> Result<DependencyGraph> {
    let mut briefs = files
        .iter()
        .map(QueuedBrief::parse)
        .collect::<Result<Vec<_>>>()?;
    let branch = queue_options.get_branch();
    check_branch_name(lanes, branch)?;
    let redactor = containment::load_redactor(&lanes.context, lanes.repo.root())?;
    for queued in &mut briefs {
        queued.brief.text = redactor.redact(&queued.brief.text).into_owned();
    }
    let graph = DependencyGraph::build(briefs, |name| match lanes.store.load(name)? {
        Some(record) => Ok(find_landed_commit(lanes, &record.lane, branch)?.is_some()),
        None => Ok(false),
    })?;
    ensure_distinct_from_lanes(lanes, &graph.briefs)?;
    let mut new_brief = None;
    for queued in &graph.briefs {
        // An unreadable journal stops only its own lane.
        let Ok(record) = lanes.store.load(&queued.name) else {
            continue;
        };
        let lane = record.map(|record| record.lane);
        if let Some(lane) = &lane
            && lane.is_open()
        {
            if lane.work.is_some() && lane.managed_worktree.is_none() {
                return Err(queued.build_error(
                    format!(
                        "the lane `{}` is open, and has no worktree of its own",
                        lane.name
                    ),
                    format!(
                        "rename the file, or finish that lane; `twogate status {}` shows it",
                        lane.name
                    ),
                ));
            }
        } else if is_new_brief(lane.as_ref(), &queued.brief.compute_hash()) {
            new_brief = Some(queued);
        }
    }
    if let Some(queued) = new_brief {
        let options = Options {
            worktree: true,
            source_branch: lanes
                .repo
                .find_branch_tip(branch)?
                .map(|_| branch.to_owned()),
            ..options.clone()
        };
        check_new_run(lanes, &queued.name, &options)?;
    }
    Ok(graph)
}

fn ensure_distinct_from_lanes(lanes: &LaneContext, briefs: &[QueuedBrief]) -> Result<()> {
    let lane_names: HashMap<_, _> = lanes
        .list_lane_names()?
        .into_iter()
        .map(|name| (name.as_str().to_ascii_lowercase(), name))
        .collect();
    for queued in briefs {
        if let Some(other) = lane_names.get(&queued.name.as_str().to_ascii_lowercase())
            && *other != queued.name
        {
            return Err(queued.build_error(
                format!(
                    "`{}` differs from the lane `{other}` only in case",
                    queued.name
                ),
                "rename the file",
            ));
        }
    }
    Ok(())
}
