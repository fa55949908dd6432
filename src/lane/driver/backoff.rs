//! Exponential backoff between the attempts of a call that failed transiently.

use std::time::{Duration, Instant};

use crate::config::Settings;
use crate::lane::context::LaneContext;
use crate::lane::job::POLL_INTERVAL;
use crate::model::{Event, Failure, LaneName};
use crate::{Error, Result};

/// The delay stops doubling here.
const MAX_DELAY: Duration = Duration::from_mins(5);
/// The largest fraction that is added to a delay, so that concurrent lanes do not retry together.
const MAX_JITTER: f64 = 0.25;

/// Counts the retries of one step.
#[derive(Default)]
pub(super) struct Backoff {
    retry_count: u32,
}

impl Backoff {
    /// Sleeps until the next attempt after `failures`. Returns `false` at once if no retry is left,
    /// or if the delay would exceed `remaining_time`.
    pub fn wait_for_retry(
        &mut self,
        lanes: &LaneContext,
        name: &LaneName,
        failures: &[Failure],
        settings: &Settings,
        remaining_time: Option<Duration>,
    ) -> Result<bool> {
        let max_retries = settings.max_retries;
        if self.retry_count >= max_retries {
            if max_retries > 0 {
                lanes.note(format!("{name}: retry {max_retries} was the last"));
            }
            return Ok(false);
        }
        let delay = compute_delay(settings.retry_delay, self.retry_count, fastrand::f64());
        if remaining_time.is_some_and(|remaining_time| delay >= remaining_time) {
            lanes.note(format!("{name}: waiting to retry would pass `--max-time`"));
            return Ok(false);
        }
        self.retry_count += 1;
        lanes.note(Error::Provider(failures.to_vec()).to_string());
        lanes.report_phase(format!(
            "{name}: retry {} of {max_retries} in {:.1} s",
            self.retry_count,
            delay.as_secs_f64()
        ));
        let start_time = Instant::now();
        while start_time.elapsed() < delay && lanes.context.cancellation.check().is_ok() {
            std::thread::sleep(POLL_INTERVAL.min(delay));
        }
        let duration_ms = crate::sys::to_millis(start_time.elapsed().min(delay));
        lanes.append(name, [Event::RetryWaited { duration_ms }])?;
        lanes.context.cancellation.check()?;
        Ok(true)
    }
}

/// Returns the delay after `retry_count` retries. `random_fraction` is from 0 to 1.
fn compute_delay(first_delay: Duration, retry_count: u32, random_fraction: f64) -> Duration {
    let doubled = first_delay.saturating_mul(2_u32.saturating_pow(retry_count));
    let jitter = doubled.min(MAX_DELAY).mul_f64(MAX_JITTER * random_fraction);
    doubled
        .min(MAX_DELAY.max(first_delay))
        .saturating_add(jitter)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delay_doubles_up_to_maximum() {
        let first_delay = Duration::from_secs(2);
        let seconds = [0, 1, 7, 8, u32::MAX]
            .map(|retry_count| compute_delay(first_delay, retry_count, 0.0).as_secs());
        assert_eq!(seconds, [2, 4, 256, 300, 300]);
        assert_eq!(compute_delay(first_delay, 1, 1.0), Duration::from_secs(5));
    }

    #[test]
    fn first_delay_above_maximum_is_not_shortened() {
        let first_delay = Duration::from_hours(1);
        assert_eq!(compute_delay(first_delay, 3, 0.0), first_delay);
        assert_eq!(compute_delay(Duration::MAX, 3, 1.0), Duration::MAX);
    }
}
