//! The invariants of each fuzz target. libFuzzer also checks for panics, timeouts and memory use.

#[path = "../../stubs/strict_schema.rs"]
mod strict_schema;

use serde_json::Value;
use twogate::guard::{Reach, survey};
use twogate::lane::{JournalEntry, parse_journal};
use twogate::model::{
    Decision, Event, Lane, LaneState, Observation, Provider, Subject, TreeState, WorktreeState,
    command, get_next_step,
};
use twogate::router::schema::Schema;

/// Asserts that no complete line is skipped, and that events in any order replay to a lane that
/// requires both approvals for release.
pub fn fuzz_journal(input: &[u8]) {
    let lines = input
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|line| line.ends_with(b"\n"));
    // `recover` replays the lines that it can parse, regardless of their sequence numbers.
    let parsed_entries: Vec<JournalEntry> = lines
        .clone()
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect();
    if let Ok(entries) = parse_journal(input) {
        assert_eq!(entries.len(), lines.count());
        assert_eq!(entries, parsed_entries);
    }
    for entry in &parsed_entries {
        let serialized = serde_json::to_vec(entry).expect("an entry is serializable");
        assert_eq!(
            &serde_json::from_slice::<JournalEntry>(&serialized)
                .expect("a serialized entry is parsable"),
            entry
        );
    }
    let events: Vec<_> = parsed_entries.iter().map(|entry| &entry.event).collect();
    let lane = Lane::replay(
        "x".parse().expect("the name is valid"),
        events.iter().copied(),
    );
    let observation = build_approved_observation(&lane);
    assert_eq!(
        get_next_step(&lane, &observation).get_remedy().is_none(),
        lane.close_reason.is_some()
    );
    std::hint::black_box((
        LaneState::compute(&lane, &observation),
        command::decide_run_action(&lane, &observation, true, lane.limits),
    ));
    match lane.check_can_release(&observation) {
        Err(refusal) => assert!(!refusal.to_string().is_empty() && refusal.hint().contains('`')),
        Ok(approval) => {
            let events_since_repair = events
                .rsplit(|event| **event == Event::JournalRepaired)
                .next()
                .unwrap_or_default();
            let approvals = events_since_repair.iter().filter_map(|event| match event {
                Event::VerdictRecorded(verdict) if verdict.decision == Decision::Approve => {
                    Some(verdict)
                }
                _ => None,
            });
            let plan = Subject::Plan(approval.diff.plan.clone());
            assert!(
                approvals.clone().any(|verdict| verdict.subject == plan),
                "the plan has no approval"
            );
            let covers_diff = |verdict: &&_| match verdict {
                twogate::model::Verdict {
                    subject: Subject::Diff(diff),
                    change,
                    ..
                } => {
                    *diff == approval.diff
                        || (approval.is_transferred && *change == approval.change)
                }
                _ => false,
            };
            assert!(
                approvals.clone().find(covers_diff).is_some(),
                "the diff has no approval"
            );
        }
    }
}

/// Returns an observation in which the plan file and the worktree are the last approved ones.
fn build_approved_observation(lane: &Lane) -> Observation {
    let diff = lane
        .work
        .as_ref()
        .and_then(|work| work.last_approved.clone());
    let tree_state = diff.map(|diff| TreeState {
        tree: diff.tree,
        rules: diff.rules,
        newer_base: None,
        unapproved_commit: None,
    });
    let plan = lane.plan.as_ref().map(|plan| {
        plan.last_approved
            .as_ref()
            .unwrap_or(&plan.generated_hash)
            .clone()
    });
    Observation {
        plan,
        worktree: tree_state.map_or(WorktreeState::NotScanned, WorktreeState::CheckedOut),
        ..Observation::default()
    }
}

/// `input` is a schema followed by responses. Asserts that Codex's schema is valid in strict mode.
pub fn fuzz_schema(input: &[u8]) {
    let mut values = serde_json::Deserializer::from_slice(input)
        .into_iter::<Value>()
        .map_while(Result::ok);
    let Some(original) = values.next() else {
        return;
    };
    let responses: Vec<_> = values.collect();
    let assert_single_line =
        |error: twogate::Error| assert!(!error.to_string().contains('\n'), "{error:?}");
    let Ok(schema) = Schema::new(&original).map_err(assert_single_line) else {
        return;
    };
    for provider in [Provider::Codex, Provider::Claude] {
        let Ok(adapted) = schema.adapt(provider).map_err(assert_single_line) else {
            continue;
        };
        let wire = adapted.wire();
        assert_eq!(wire["type"], "object", "{wire}");
        if provider == Provider::Codex {
            assert_eq!(strict_schema::find_violation(wire), None, "{wire}");
        }
        for response in &responses {
            let _ = adapted.restore(response.clone());
        }
    }
}

/// The shell runs its first line before it parses the rest, so no later input may hide a push.
pub fn fuzz_guard(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    std::hint::black_box(survey(&text));
    assert_ne!(survey(&format!("git push\n{text}")).reach, Reach::Harmless);
}
