//! A provider's review of twogate's own gate rules and prompts.

use std::fmt::Write as _;
use std::time::Duration;

use schemars::JsonSchema;
use serde_json::Value;

use crate::model::Providers;
use crate::router::schema::derive_response_schema;
use crate::router::{self, Request};
use crate::sys::temp_dir;
use crate::{Context, Result};

macro_rules! sources {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../", $path)))),*] };
}

/// The reviewed files, as paths below `src` with their content. They are embedded because an
/// installed binary has no source tree.
const SOURCES: &[(&str, &str)] = sources![
    "model/adoption.rs",
    "model/author.rs",
    "model/budget.rs",
    "model/call.rs",
    "model/change.rs",
    "model/command/adopt.rs",
    "model/command/driver.rs",
    "model/command/mod.rs",
    "model/command/plan.rs",
    "model/command/release.rs",
    "model/command/review.rs",
    "model/command/turn.rs",
    "model/command/writer.rs",
    "model/conflict.rs",
    "model/event.rs",
    "model/gate.rs",
    "model/ids.rs",
    "model/mod.rs",
    "model/observation.rs",
    "model/path.rs",
    "model/publication.rs",
    "model/reducer/adoption.rs",
    "model/reducer/checkpoints.rs",
    "model/reducer/checks.rs",
    "model/reducer/mod.rs",
    "model/reducer/review.rs",
    "model/reducer/turns.rs",
    "model/reducer/work.rs",
    "model/refusal.rs",
    "model/remedy.rs",
    "model/review.rs",
    "model/side_effects.rs",
    "model/state.rs",
    "model/step.rs",
    "model/stop.rs",
    "model/subject.rs",
    "model/unhashable.rs",
    "model/usage.rs",
    "model/writer.rs",
    "lane/prompt/follow-up.md",
    "lane/prompt/implement.md",
    "lane/prompt/review-diff.md",
    "lane/prompt/review-plan.md",
    "lane/prompt/review-resume.md",
    "review/shard.md",
    "lane/prompt/plan.md",
    "lane/prompt/replan.md",
    "lane/prompt/revise.md",
    "lane/prompt/write-rules.md",
    "config/role.md",
    "config/from-tree.md",
];

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only the schema is used")]
struct SelfReviewResponse {
    summary: String,
    findings: Vec<SelfReviewFinding>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only the schema is used")]
struct SelfReviewFinding {
    #[schemars(rename = "where")]
    location: String,
    issue: String,
    fix: String,
}

/// Requests a review of the rules and prompts in this binary. Returns what [`router::verify()`]
/// does for the schema `{summary, findings: [{where, issue, fix}]}`.
pub fn run_self_review(
    context: &Context,
    provider: Option<Providers>,
    timeout: Duration,
) -> Result<Value> {
    let request = Request {
        prompt: build_prompt(),
        schema: derive_response_schema::<SelfReviewResponse>(),
        provider,
        label: None,
    };
    // The role and instructions of the current repository must not affect this review.
    let empty_directory = temp_dir::create(context)?;
    router::verify_in(context, empty_directory.path(), &request, timeout)
}

fn build_prompt() -> String {
    let mut prompt = include_str!("self_review.md").to_owned();
    for (path, source) in SOURCES {
        write!(prompt, "\n## src/{path}\n\n").expect("writing to a string cannot fail");
        for (line, line_number) in source.lines().zip(1..) {
            writeln!(prompt, "{line_number:>4} {line}").expect("writing to a string cannot fail");
        }
    }
    prompt
}
