//! Classifies a provider's failure event. Model output is never an input.

use jiff::ZonedDateTime;
use serde_json::Value;

use super::rate_limit;
use crate::model::FailureKind;

const OVERFLOW_PHRASES: [&str; 6] = [
    "context window",
    "context length",
    "prompt is too long",
    "prompt too long",
    "request too large",
    "payload too large",
];

const LOGIN_PHRASES: [&str; 11] = [
    "not logged in",
    "no credential",
    "failed to authenticate",
    "invalid api key",
    "incorrect api key",
    "/login",
    "sign in again",
    "refresh token",
    "token has expired",
    "token revoked",
    "missing environment variable",
];

const TRANSIENT_PHRASES: [&str; 12] = [
    "high demand",
    "at capacity",
    "capacity is unavailable",
    "capacity unavailable",
    "overloaded",
    "stream disconnected",
    "stream truncated",
    "connection failed",
    "connection dropped",
    "error sending request",
    "error while reading the server response",
    "request timed out",
];

/// Classifies the `message` and the structured `fields` of a failure event.
pub(super) fn classify_failure(
    message: &str,
    fields: &Value,
    now: impl FnOnce() -> ZonedDateTime,
) -> FailureKind {
    let code = fields["code"].as_str().unwrap_or_default();
    let text = format!("{message} {code}").to_lowercase().replace('_', " ");
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let status = fields["status"].as_u64().or_else(|| parse_status(&text));
    if status == Some(413) || contains_any(&OVERFLOW_PHRASES) {
        FailureKind::ContextOverflow
    } else if rate_limit::is_rate_limit(message, fields) {
        FailureKind::RateLimited {
            resets: rate_limit::parse_reset_time(message, fields, &now()),
        }
    } else if matches!(status, Some(408 | 500..=599)) {
        FailureKind::Transient
    } else if status == Some(401) || contains_any(&LOGIN_PHRASES) {
        FailureKind::Login
    } else if status.is_none()
        && contains_any(&TRANSIENT_PHRASES)
        && !text.contains("incomplete response")
    {
        // Codex reports a content filter as a disconnected stream with an incomplete response.
        FailureKind::Transient
    } else {
        FailureKind::Failed
    }
}

/// Parses the HTTP status in Codex's "unexpected status 503" or "last status: 503".
fn parse_status(text: &str) -> Option<u64> {
    let (_, rest) = text
        .split_once("unexpected status ")
        .or_else(|| text.split_once("last status: "))?;
    rest.get(..3)?.parse().ok()
}
