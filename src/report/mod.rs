//! Renders a lane's journal for the user: as a log, or as a Markdown or HTML report.

mod format;
mod log;
mod summary;
mod timeline;
mod transcript;

pub use format::{USAGE_COLUMNS, format_duration, format_reviewers, format_usage_row};
pub use log::{LogEntry, build_log, follow_log};
pub use summary::{CheckResult, FileChange, LaneReport};
pub use timeline::{EventStatus, TimelineEntry};
