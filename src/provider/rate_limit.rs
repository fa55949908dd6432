//! Parses rate limits in a provider's failure event. Model output is never an input.

use itertools::Itertools;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, ToSpan, ZonedDateTime, civil};
use serde_json::Value;

use crate::model::{Failure, FailureKind};

const RATE_LIMIT_PHRASES: [&str; 15] = [
    "usage limit",
    "rate limit",
    "session limit",
    "hour limit",
    "weekly limit",
    "hit your limit",
    "spend cap",
    "spend limit",
    "spending limit",
    "quota",
    "out of credits",
    "credit balance",
    "too many requests",
    "status: 429",
    "status 429",
];

/// These mark an allowance that is used up, which a short wait does not restore.
const EXHAUSTION_PHRASES: [&str; 10] = [
    "usage limit",
    "session limit",
    "hour limit",
    "weekly limit",
    "hit your",
    "spend",
    "quota",
    "credit",
    "billing",
    "per day",
];

/// Whether the call that ended in `failure` may succeed after a short wait: it is transient, or a
/// limit on the request rate that gives no reset time.
pub(crate) fn is_retryable(failure: &Failure) -> bool {
    match failure.kind {
        FailureKind::Transient => true,
        FailureKind::RateLimited { resets: None } => {
            let text = failure.detail.to_lowercase().replace(['_', '-'], " ");
            // A server's own throttling is reported with "(not your usage limit)".
            let text = text.replace("not your usage limit", "");
            !EXHAUSTION_PHRASES
                .iter()
                .any(|phrase| text.contains(phrase))
        }
        _ => false,
    }
}

/// Whether the `message` or the `fields` of a failure event report a rate limit.
pub(super) fn is_rate_limit(message: &str, fields: &Value) -> bool {
    let codes = ["type", "code", "api_error", "codex_error_info"]
        .map(|key| fields[key].as_str().unwrap_or(""));
    let text = format!("{message} {}", codes.join(" "))
        .to_lowercase()
        .replace(['_', '-'], " ");
    RATE_LIMIT_PHRASES
        .iter()
        .any(|phrase| text.contains(phrase))
        || ["status", "api_error_status"]
            .iter()
            .any(|key| fields[key] == 429)
}

/// Returns the time at which the limit resets. `fields` take precedence over `message`.
pub(super) fn parse_reset_time(
    message: &str,
    fields: &Value,
    now: &ZonedDateTime,
) -> Option<Timestamp> {
    parse_reset_fields(fields, now)
        .or_else(|| parse_reset_message(&format!("{:.2000}", message.to_lowercase()), now))
}

fn parse_reset_fields(fields: &Value, now: &ZonedDateTime) -> Option<Timestamp> {
    let find_field = |keys: &[&str]| {
        keys.iter()
            .find_map(|key| fields.get(key).filter(|value| !value.is_null()))
    };
    if let Some(reset_time) = find_field(&["resets_at", "resetsAt", "reset_at"]) {
        return reset_time.as_i64().map_or_else(
            || reset_time.as_str()?.parse().ok(),
            |second| Timestamp::from_second(second).ok(),
        );
    }
    let seconds =
        find_field(&["resets_in_seconds", "retry_after_seconds", "retry_after"])?.as_f64()?;
    now.timestamp()
        .checked_add(SignedDuration::try_from_secs_f64(seconds).ok()?)
        .ok()
}

fn parse_reset_message(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if let Some((_, second)) = message.split_once("limit reached|") {
        return Timestamp::from_second(second.trim().parse().ok()?).ok();
    }
    let prefixes = ["try again ", "resets ", "reset ", "retry "];
    let mut remainders = prefixes
        .iter()
        .flat_map(|prefix| message.split(prefix).skip(1));
    remainders.find_map(|remainder| {
        let tokens = remainder
            .split_whitespace()
            .filter(|token| !["at", "on", "and", "about"].contains(token));
        let tokens: Vec<_> = tokens
            .map(|token| token.trim_end_matches([',', '.']))
            .take(10)
            .collect();
        match tokens.split_first()? {
            (&("in" | "after"), span) => parse_relative_time(span, now),
            (first, _) => first
                .parse()
                .ok()
                .or_else(|| parse_clock_time(&tokens, now)),
        }
    })
}

/// Parses "2 days 3 hours" or "1m30s".
fn parse_relative_time(tokens: &[&str], now: &ZonedDateTime) -> Option<Timestamp> {
    let span: Span = (1..=tokens.len())
        .rev()
        .find_map(|count| tokens[..count].join(" ").parse().ok())?;
    Some(now.checked_add(span).ok()?.timestamp())
}

/// Parses "mar 7th 2030 4:24 am", "4:24 am" or "5pm (europe/paris)" as local time, unless a zone is
/// named.
fn parse_clock_time(tokens: &[&str], now: &ZonedDateTime) -> Option<Timestamp> {
    let named_zone = tokens
        .iter()
        .find_map(|token| TimeZone::get(token.strip_prefix('(')?.strip_suffix(')')?).ok());
    let now = named_zone.map_or_else(|| now.clone(), |zone| now.with_time_zone(zone));
    let mut tokens = tokens.iter().map(|token| {
        let number = ["st", "nd", "rd", "th"]
            .iter()
            .find_map(|suffix| token.strip_suffix(suffix));
        number
            .filter(|number| number.parse::<u8>().is_ok())
            .unwrap_or(token)
    });
    let text = tokens.join(" ");
    let formats = ["%b %d %Y ", "%b %d ", ""]
        .map(|date| ["%I:%M %p", "%I %p", "%H:%M"].map(|time| format!("{date}{time}")));
    let (parsed, _) = formats
        .iter()
        .flatten()
        .find_map(|format| BrokenDownTime::parse_prefix(format, &text).ok())?;
    let date = civil::Date::new(
        parsed.year().unwrap_or(now.year()),
        parsed.month().unwrap_or(now.month()),
        parsed.day().unwrap_or(now.day()),
    );
    let time = date
        .ok()?
        .to_datetime(parsed.to_time().ok()?)
        .to_zoned_datetime(now.time_zone().clone())
        .ok()?;
    // An omitted day or year is the next matching one. Seconds are omitted too, so the current
    // minute is not in the past.
    let is_past = now.duration_since(&time) > SignedDuration::from_mins(1);
    let offset = match (parsed.year(), parsed.day()) {
        (None, None) if is_past => 1.day(),
        (None, Some(_)) if time.date() < now.date() => 1.year(),
        _ => Span::new(),
    };
    Some(time.checked_add(offset).ok()?.timestamp())
}
