//! Processes, timeouts, locks and durable writes. All platform code is in this module.

pub mod artifacts;
pub mod context;
mod escape;
pub mod files;
pub mod lock;
pub mod markdown;
pub mod process;
pub mod program;
pub mod streams;
pub mod temp_dir;
pub mod text;

/// Converts `duration` to milliseconds, saturating at `u64::MAX`.
pub fn to_millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
