//! Starts each brief once its dependencies have landed, on a bounded number of threads.

use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;
use std::thread;

use itertools::Itertools;

use super::brief::QueuedBrief;
use super::graph::DependencyGraph;
use super::result::{BriefOutcome, BriefResult};
use crate::Result;

/// Calls `run_brief` for at most `job_count` briefs at once, in the order of the input among those
/// that are ready. After an error, it starts no other brief.
pub(super) fn run_briefs(
    graph: &DependencyGraph,
    job_count: usize,
    run_brief: impl Fn(&QueuedBrief) -> Result<BriefResult> + Sync,
) -> Result<Vec<BriefResult>> {
    let mut results: Vec<Option<BriefResult>> = vec![None; graph.briefs.len()];
    let mut pending_counts = graph.count_dependencies();
    let mut ready: BTreeSet<_> = pending_counts
        .iter()
        .positions(|count| *count == 0)
        .collect();
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| -> Result<()> {
        let mut running_count = 0;
        loop {
            while running_count < job_count.max(1)
                && let Some(index) = ready.pop_first()
            {
                let sender = sender.clone();
                let run_brief = &run_brief;
                scope.spawn(move || {
                    // A thread that sent nothing would block `receiver` forever.
                    let brief = &graph.briefs[index];
                    let result = panic::catch_unwind(AssertUnwindSafe(|| run_brief(brief)));
                    let _ = sender.send((index, result));
                });
                running_count += 1;
            }
            if running_count == 0 {
                return Ok(());
            }
            let (index, result) = receiver.recv().expect("`sender` is alive");
            running_count -= 1;
            let result = result.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
            if result.has_landed() {
                for &dependent in &graph.dependents[index] {
                    pending_counts[dependent] -= 1;
                    if pending_counts[dependent] == 0 {
                        ready.insert(dependent);
                    }
                }
            }
            results[index] = Some(result);
        }
    })?;
    Ok(add_blocked_results(graph, results))
}

/// Replaces each missing result with [`BriefOutcome::Blocked`].
fn add_blocked_results(
    graph: &DependencyGraph,
    results: Vec<Option<BriefResult>>,
) -> Vec<BriefResult> {
    let has_landed: Vec<_> = results
        .iter()
        .map(|result| result.as_ref().is_some_and(BriefResult::has_landed))
        .collect();
    let build_blocked_result = |index: usize| BriefResult {
        name: graph.briefs[index].name.clone(),
        file: graph.briefs[index].path.clone(),
        outcome: BriefOutcome::Blocked {
            dependencies: graph.dependencies[index]
                .iter()
                .filter(|dependency| !has_landed[**dependency])
                .map(|dependency| graph.briefs[*dependency].name.clone())
                .collect(),
        },
        status: None,
    };
    results
        .into_iter()
        .enumerate()
        .map(|(index, result)| result.unwrap_or_else(|| build_blocked_result(index)))
        .collect()
}
