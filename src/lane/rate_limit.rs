//! Waits until a provider's rate limit resets.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::context::LaneContext;
use super::job::POLL_INTERVAL;
use crate::model::{Event, Failure, FailureKind, LaneName};
use crate::provider::is_retryable;
use crate::{Error, Result};

/// A reset time that is further in the past than this is wrong, and not just clock skew.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// Sleeps until the rate limits in `failures` reset. Returns `failures` as the error if one is
/// neither retryable nor has a reset time, or if the wait would exceed `remaining_time`.
pub(super) fn wait_for_reset(
    lanes: &LaneContext,
    name: &LaneName,
    failures: Vec<Failure>,
    remaining_time: Option<Duration>,
) -> Result<()> {
    let start_time = Timestamp::now();
    let reset_times: Option<Vec<_>> = failures
        .iter()
        .filter(|failure| !is_retryable(failure))
        .map(|failure| match failure.kind {
            FailureKind::RateLimited { resets } => resets,
            _ => None,
        })
        .collect();
    let reset_time = reset_times.and_then(|times| times.into_iter().max());
    let retry_time = reset_time.and_then(|time| compute_retry_time(time, start_time));
    let Some((reset_time, retry_time)) = reset_time.zip(retry_time) else {
        return Err(Error::Provider(failures));
    };
    let wait_time = retry_time.duration_since(start_time).unsigned_abs();
    if remaining_time.is_some_and(|remaining_time| wait_time >= remaining_time) {
        lanes.note(format!(
            "the usage limit lifts at {reset_time:.0}, and waiting would pass `--max-time`"
        ));
        return Err(Error::Provider(failures));
    }
    lanes.note(Error::Provider(failures).to_string());
    lanes.report_phase(format!(
        "{name}: waiting for the usage limit to lift at {reset_time:.0}"
    ));
    // This uses the wall clock, because the monotonic clock stops while a laptop is suspended.
    while Timestamp::now() < retry_time && lanes.context.cancellation.check().is_ok() {
        std::thread::sleep(POLL_INTERVAL);
    }
    let end_time = Timestamp::now().clamp(start_time, retry_time);
    let duration_ms = crate::sys::to_millis(end_time.duration_since(start_time).unsigned_abs());
    lanes.append(name, [Event::RateLimitWaited { duration_ms }])?;
    lanes.context.cancellation.check()
}

pub(super) fn compute_retry_time(reset_time: Timestamp, now: Timestamp) -> Option<Timestamp> {
    let age = now.duration_since(reset_time);
    if age >= MAX_CLOCK_SKEW {
        return None;
    }
    // A time on the minute may be truncated, and one in the past is from a slower clock.
    let is_imprecise = reset_time.as_millisecond() % 60_000 == 0 || age.as_secs() > 0;
    let margin = SignedDuration::from_secs(if is_imprecise { 60 } else { 1 });
    reset_time.max(now).checked_add(margin).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_time_allows_for_truncation_and_clock_skew() {
        let parse_time = |time: &str| format!("2030-03-07T{time}Z").parse::<Timestamp>().unwrap();
        let compute = |reset| compute_retry_time(parse_time(reset), parse_time("04:00:30"));
        assert_eq!(compute("04:24:10"), Some(parse_time("04:24:11")));
        assert_eq!(compute("04:24:00"), Some(parse_time("04:25:00")));
        assert_eq!(compute("04:00:10"), Some(parse_time("04:01:30")));
        assert_eq!(compute("03:50:00"), None);
    }
}
