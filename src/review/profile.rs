//! What differs between the kinds of review: the response schema and the pass rule.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{Decision, FindingId, Provider, ReviewResponse};
use crate::text;

/// A reviewer's response, whose type gives its schema.
pub(crate) trait ReviewProfile: DeserializeOwned + JsonSchema {
    /// Whether a rejection counts although the subject changed during the review.
    const IS_STALE_REJECTION_VALID: bool;

    fn reviewed_paths(&self) -> &[String];

    fn is_approval(&self, provider: Provider) -> bool;

    /// Whether the response approves, and has nothing that blocks.
    fn is_unconditional_approval(&self, provider: Provider) -> bool {
        self.is_approval(provider)
    }

    /// Removes each claim that a finding is resolved, except for those in `ids`.
    fn retain_resolutions(&mut self, _ids: &[FindingId]) {}

    /// Adds the response of another shard. The result approves only if both do.
    fn merge(&mut self, other: Self);
}

impl ReviewProfile for ReviewResponse {
    // A verdict is recorded for the subject, so it must be about exactly that.
    const IS_STALE_REJECTION_VALID: bool = false;

    fn reviewed_paths(&self) -> &[String] {
        &self.reviewed_paths
    }

    fn is_approval(&self, _provider: Provider) -> bool {
        self.verdict == Decision::Approve
    }

    fn is_unconditional_approval(&self, provider: Provider) -> bool {
        self.is_approval(provider) && self.blocking.is_empty() && self.plan_deviations.is_empty()
    }

    fn retain_resolutions(&mut self, ids: &[FindingId]) {
        self.resolved
            .retain(|id| id.trim().parse().is_ok_and(|id| ids.contains(&id)));
    }

    fn merge(&mut self, other: Self) {
        if other.verdict == Decision::Revise {
            self.verdict = Decision::Revise;
        }
        append_line(&mut self.summary, &other.summary);
        append_new_items(&mut self.blocking, other.blocking);
        append_new_items(&mut self.plan_deviations, other.plan_deviations);
        append_new_items(&mut self.nits, other.nits);
        self.resolved.extend(other.resolved);
        append_new_items(&mut self.reviewed_paths, other.reviewed_paths);
    }
}

/// Adds `line` to `text`, unless `text` has it.
pub(crate) fn append_line(text: &mut String, line: &str) {
    if !text.contains(line) {
        text.extend(["\n", line]);
    }
}

/// Adds each of `new_items` that `items` does not have.
pub(crate) fn append_new_items<T: PartialEq>(items: &mut Vec<T>, mut new_items: Vec<T>) {
    new_items.retain(|item| !items.contains(item));
    items.append(&mut new_items);
}

pub(super) fn parse_response<P: ReviewProfile>(value: &Value) -> serde_json::Result<P> {
    let mut value = value.clone();
    strip_control_codes(&mut value);
    P::deserialize(value)
}

/// Removes terminal control codes from every string in `value`.
fn strip_control_codes(value: &mut Value) {
    match value {
        Value::String(string) => *string = text::strip_control_codes(string),
        Value::Array(items) => items.iter_mut().for_each(strip_control_codes),
        Value::Object(fields) => fields.values_mut().for_each(strip_control_codes),
        _ => {}
    }
}
