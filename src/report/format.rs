//! Formats the values that both the log and the reports show.

use indicatif::HumanCount;
use itertools::Itertools;

use crate::lane::UsageSummary;
use crate::model::{Reviewer, Usage};

/// The column headings for [`format_usage_row`].
pub const USAGE_COLUMNS: [&str; 8] = [
    "Phase", "Provider", "Calls", "Input", "Cached", "Output", "Time", "Cost",
];

/// Formats one row of a usage table. A value that the provider did not report is `unknown`, never
/// zero.
pub fn format_usage_row(summary: &UsageSummary) -> [String; 8] {
    let format_tokens = |get_count: fn(Usage) -> u64| match summary.tokens {
        Some(usage) => HumanCount(get_count(usage)).to_string(),
        None => "unknown".to_owned(),
    };
    let cost = match summary.cost {
        Some(cost) => format!("${cost:.2}"),
        None => "unknown".to_owned(),
    };
    [
        summary.phase.name().to_owned(),
        summary.provider.to_string(),
        summary.call_count.to_string(),
        format_tokens(|usage| usage.input),
        format_tokens(|usage| usage.cached),
        format_tokens(|usage| usage.output),
        format_duration(summary.duration_ms),
        cost,
    ]
}

/// Joins `reviewers` with "and".
pub fn format_reviewers(reviewers: &[Reviewer]) -> String {
    reviewers.iter().join(" and ")
}

/// Formats `duration_ms` as, for example, `4.2 s` or `3 min 10 s`.
pub fn format_duration(duration_ms: u64) -> String {
    let seconds = duration_ms / 1000;
    if seconds < 60 {
        format!("{seconds}.{} s", duration_ms % 1000 / 100)
    } else {
        format!("{} min {} s", seconds / 60, seconds % 60)
    }
}
