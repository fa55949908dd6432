//! Prints the Markdown tables of measurements that have a target.

use std::time::Duration;

pub fn print_heading(title: &str) {
    println!("### {title}\n");
    println!("| Work | twogate | Baseline | Result | Target | |\n|---|--:|---|--:|--:|---|");
}

/// Prints a row whose target is that `duration / baseline` is at most `max_ratio`.
pub fn print_ratio_row(
    label: &str,
    duration: Duration,
    baseline_name: &str,
    baseline: Duration,
    max_ratio: f64,
) {
    let ratio = duration.div_duration_f64(baseline);
    println!(
        "| {label} | {} | {baseline_name}: {} | {ratio:.2}× | {max_ratio:.1}× | {} |",
        format_millis(duration),
        format_millis(baseline),
        format_outcome(ratio <= max_ratio)
    );
}

/// Prints a row whose target is that `duration` is at most `limit_ms`.
pub fn print_limit_row(label: &str, duration: Duration, baseline_note: &str, limit_ms: u64) {
    println!(
        "| {label} | {} | {baseline_note} | | {limit_ms} ms | {} |",
        format_millis(duration),
        format_outcome(duration <= Duration::from_millis(limit_ms))
    );
}

pub fn format_outcome(is_target_met: bool) -> &'static str {
    if is_target_met { "met" } else { "**missed**" }
}

pub fn format_millis(duration: Duration) -> String {
    let millis = duration.as_secs_f64() * 1000.0;
    format!("{millis:.*} ms", usize::from(millis < 100.0))
}
