//! Combines the outcomes of one provider's shards into its review.

use itertools::Itertools;

use super::calls::ShardOutcome;
use super::profile::{ReviewProfile, parse_response};
use crate::model::{Failure, FailureKind, Provider, Reviewer};

/// One provider's review. It has a `response`, a `failure`, or both if the response is discarded or
/// lacks a shard.
pub(crate) struct ProviderReview<P> {
    pub provider: Provider,
    pub reviewer: Reviewer,
    pub response: Option<P>,
    pub failure: Option<Failure>,
    /// Whether the response covers every changed path.
    pub is_complete: bool,
}

pub(super) fn combine_outcomes<P: ReviewProfile>(
    provider: Provider,
    outcomes: &[ShardOutcome],
) -> ProviderReview<P> {
    let mut is_complete = outcomes.iter().all(|outcome| outcome.is_complete);
    let mut responses = Vec::new();
    let mut models = Vec::new();
    let mut efforts = Vec::new();
    for outcome in outcomes {
        let Some(shard) = &outcome.response else {
            continue;
        };
        match parse_response::<P>(&shard.value) {
            Ok(response) => responses.push((response, &shard.finding_ids)),
            Err(_) => is_complete = false,
        }
        if let Reviewer::Model { model, effort, .. } = &shard.reviewer {
            models.extend(model);
            efforts.extend(effort);
        }
    }
    let restrict = |(mut response, finding_ids): (P, &Vec<_>)| {
        // Only a review of every changed path can tell that a fix is complete.
        response.retain_resolutions(if is_complete { finding_ids } else { &[] });
        response
    };
    let response = responses
        .into_iter()
        .map(restrict)
        .reduce(|mut combined, response| {
            combined.merge(response);
            combined
        });
    ProviderReview {
        provider,
        reviewer: Reviewer::Model {
            provider,
            model: join_distinct(&models),
            effort: join_distinct(&efforts),
        },
        response,
        failure: select_failure(outcomes),
        is_complete,
    }
}

/// An alias may name another model by the time that a later round asks one of the shards.
fn join_distinct(names: &[&String]) -> Option<String> {
    (!names.is_empty()).then(|| names.iter().unique().join(" and "))
}

/// Returns the first failure. A rate limit takes precedence, so that a run waits for its reset.
fn select_failure(outcomes: &[ShardOutcome]) -> Option<Failure> {
    let failures = outcomes
        .iter()
        .enumerate()
        .filter_map(|(index, outcome)| Some((index, outcome.failure.as_ref()?)));
    let (index, failure) = failures
        .min_by_key(|(_, failure)| !matches!(failure.kind, FailureKind::RateLimited { .. }))?;
    let mut failure = failure.clone();
    if outcomes.len() > 1 {
        let shard_count = outcomes.len();
        failure.detail = format!("shard {} of {shard_count}: {}", index + 1, failure.detail);
    }
    Some(failure)
}
