//! The default timeouts, and the syntax of a duration.

use std::time::Duration;

/// The default timeout of a read-only turn. A full review at high effort often exceeds ten minutes.
pub const READ_TIMEOUT: Duration = Duration::from_mins(30);
/// The default timeout of a write turn.
pub const WRITE_TIMEOUT: Duration = Duration::from_hours(2);

/// Callers add a duration to an `Instant`, which panics on overflow.
const MAX_DURATION: Duration = Duration::from_hours(100 * 365 * 24);

/// Parses a number of seconds, or a duration with units such as `90s`, `30m` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parse_seconds = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let parse_with_units = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    match parse_seconds().or_else(parse_with_units) {
        Some(duration) => Ok(duration.min(MAX_DURATION)),
        None => Err(format!(
            "{text:?} is not a number of seconds, or a time such as 30m or 2h"
        )),
    }
}

/// Like [`parse_duration`], but rejects zero.
pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = parse_duration(text)?;
    if timeout.is_zero() {
        return Err(format!(
            "timeout must be greater than 0 seconds, got {text:?}"
        ));
    }
    Ok(timeout)
}
