//! Tests of failure classification and of the rate limit parser.

use jiff::SignedDuration;
use proptest::prelude::*;
use serde_json::json;

use super::{
    build_message, build_result, build_turn_failed, decode_failure_kind, decode_response,
    get_test_time,
};
use crate::model::FailureKind::{ContextOverflow, Failed, Login, RateLimited, Transient};
use crate::model::Provider::{Claude, Codex};

#[test]
fn decode_parses_reset_time_in_each_format() {
    for (message, resets) in [
        (
            "You’ve hit your usage limit. Upgrade, or try again at Mar 7th, 2030 4:24 AM.",
            Some("2030-03-07T09:24:00Z"),
        ),
        (
            "You've hit your usage limit. Try again at 12:05 PM.",
            Some("2030-03-01T17:05:00Z"),
        ),
        (
            "You've hit your usage limit. Try again at 6:00 AM.",
            Some("2030-03-02T11:00:00Z"),
        ),
        (
            "You've hit your usage limit. Try again at 7:00 AM.",
            Some("2030-03-01T12:00:00Z"),
        ),
        (
            "Usage limit reached. Try again in 2 days 3 hours and 4 minutes.",
            Some("2030-03-03T15:04:00Z"),
        ),
        (
            "Rate limit reached. Please try again in 1m30s. Visit the docs.",
            Some("2030-03-01T12:01:30Z"),
        ),
        (
            "Weekly limit reached, resets Jan 2 at 5pm (UTC)",
            Some("2031-01-02T17:00:00Z"),
        ),
        (
            "You've hit your 5-hour limit · resets Mar 17, 2030, 5:46pm (UTC)",
            Some("2030-03-17T17:46:00Z"),
        ),
        (
            "Quota used; resets at 2030-04-01T00:00:00Z.",
            Some("2030-04-01T00:00:00Z"),
        ),
        (
            "Claude AI usage limit reached|1900000000",
            Some("2030-03-17T17:46:40Z"),
        ),
        (
            r#"{"error": {"type": "usage_limit_reached", "resets_at": 1900000000}}"#,
            Some("2030-03-17T17:46:40Z"),
        ),
        (
            r#"{"error": {"code": "rate_limit_exceeded", "message": "Wait",
                "resets_in_seconds": 60}}"#,
            Some("2030-03-01T12:01:00Z"),
        ),
        ("Quota exceeded. Check your plan and billing details.", None),
        (
            "exceeded retry limit, last status: 429 Too Many Requests",
            None,
        ),
        ("You've hit your usage limit. Try again later.", None),
    ] {
        let resets = resets.map(|time| time.parse().unwrap());
        assert_eq!(
            decode_failure_kind(Codex, &[build_turn_failed(message)]),
            RateLimited { resets },
            "{message}"
        );
    }
}

#[test]
fn decode_takes_rate_limit_only_from_failure_event() {
    assert_eq!(
        decode_failure_kind(
            Codex,
            &[
                build_message("You've hit your usage limit.", None),
                build_turn_failed("Come back tomorrow")
            ]
        ),
        Failed
    );
    let limit = json!({
        "type": "rate_limit_event",
        "rate_limit_info": {"status": "rejected", "resetsAt": 1_900_000_000},
    });
    let build_error = |status: u32| {
        build_result(json!({"is_error": true, "api_error_status": status, "result": "No."}))
    };
    assert!(decode_response(Claude, &[limit.clone(), build_result(json!({}))], 0).is_ok());
    assert_eq!(
        decode_failure_kind(Claude, &[limit.clone(), build_error(500)]),
        Transient
    );
    assert_eq!(
        decode_failure_kind(Claude, &[limit, build_error(429)]),
        RateLimited {
            resets: "2030-03-17T17:46:40Z".parse().ok()
        }
    );
}

#[test]
fn decode_classifies_failure_by_message() {
    for (message, expected) in [
        (
            "You hit your spend cap set in your workspace.",
            RateLimited { resets: None },
        ),
        (
            "Your API key has reached its spend limit.",
            RateLimited { resets: None },
        ),
        ("unexpected status 413 Payload Too Large", ContextOverflow),
        (
            r#"{"error": {"code": "context_length_exceeded", "message": "Too long"}}"#,
            ContextOverflow,
        ),
        ("Missing environment variable: `KEY`.", Login),
        (
            "Your access token could not be refreshed. Please log out and sign in again.",
            Login,
        ),
        ("unexpected status 503: cannot reach /login", Transient),
        (
            "exceeded retry limit, last status: 502 Bad Gateway",
            Transient,
        ),
        (
            "Selected model is at capacity. Please try a different model.",
            Transient,
        ),
        (
            "stream disconnected before completion: Incomplete response returned, \
             reason: content_filter",
            Failed,
        ),
        (
            "unexpected status 400: the word overloaded is not a parameter",
            Failed,
        ),
    ] {
        assert_eq!(
            decode_failure_kind(Codex, &[build_turn_failed(message)]),
            expected,
            "{message}"
        );
    }
}

proptest! {
    #[test]
    fn decode_does_not_classify_reset_time_alone_as_rate_limit(
        prefix in "try again |resets ",
        time in r"((at|in|mar|31st|[0-9]{1,20}|:|pm|years|h|ago|\(utc\)|é|-) ?){0,8}",
    ) {
        let classify = |cause: &str| {
            let event = build_turn_failed(&format!("{cause}; {prefix}{time}"));
            decode_failure_kind(Codex, &[event])
        };
        let is_rate_limit = matches!(classify("usage limit"), RateLimited { .. });
        prop_assert!(is_rate_limit);
        prop_assert_eq!(classify("request rejected"), Failed);
    }

    #[test]
    fn decode_adds_relative_reset_time_to_current_time(
        hours in 0..100_i64,
        minutes in 1..60_i64,
        template in prop::sample::select(
            &["try again in H hours and M minutes.", "resets in HhMm", "retry after Hh Mm, or pay"],
        ),
    ) {
        let time = template.replace('H', &hours.to_string()).replace('M', &minutes.to_string());
        let event = build_turn_failed(&format!("usage limit; {time}"));
        let delay = SignedDuration::from_mins(hours * 60 + minutes);
        let resets = Some(get_test_time().timestamp() + delay);
        prop_assert_eq!(decode_failure_kind(Codex, &[event]), RateLimited { resets });
    }

    #[test]
    fn decode_resolves_clock_time_to_next_occurrence(hour in 0..24_i8, minute in 0..60_i8) {
        let suffix = if hour < 12 { "AM" } else { "PM" };
        let time = format!("{}:{minute:02} {suffix}", (hour + 11) % 12 + 1);
        let event = build_turn_failed(&format!("usage limit; try again at {time}."));
        // The local time is 07:00, and a time that is one minute old is not yet in the past.
        let day = if (hour, minute) < (6, 59) { 2 } else { 1 };
        let resets = format!("2030-03-{day:02}T{hour:02}:{minute:02}-05:00").parse().ok();
        prop_assert_eq!(decode_failure_kind(Codex, &[event]), RateLimited { resets });
    }
}
