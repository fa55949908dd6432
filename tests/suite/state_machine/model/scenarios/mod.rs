//! One scenario for each rule, with the expected result of each step.
//!
//! A line is `ACTION => STATE | NEXT COMMAND | PART OF THE ERROR`. Trailing fields are optional,
//! and without the last one the action must print no error. In an action, `a=2` is a writing turn's
//! edit, `!fail` names a `ProviderBehavior`, and `!crash_after_events=1` injects a crash.

mod adopt;
mod driver;
mod plan;
mod review;
mod turns;
mod worktree;

use twogate::model::LaneState;

use super::actions::Action;
use super::checker::ModelChecker;
use super::git::FILE_NAMES;
use super::simulation::Simulation;

pub const PLAN: &str = "twogate plan x -m Brief";
pub const APPROVE_PLAN: &str = "twogate plan x -m Brief \n twogate approve x plan";
pub const ADOPT: &str = "twogate adopt x --base origin/main -m Intent";
pub const IMPLEMENT: &str = "twogate impl x a=2";
pub const FAIL_CHECK: &str =
    "twogate impl x a=3 \n twogate gate x => rejected | revise x | check unit fails";
pub const REJECT_DIFF: &str = "twogate reject x review No";
pub const APPROVE_DIFF: &str = "twogate show x diff \n twogate approve x review";
pub const LAND: &str = "commit \n push => landed";
pub const ABANDON: &str = "twogate abandon x => abandoned | nothing";

/// Runs the lines of `scripts` in order, and returns the final simulation.
#[track_caller]
pub fn run_scenario(scripts: &[&str]) -> Simulation {
    let mut checker = ModelChecker::<Simulation>::new();
    let lines = scripts.iter().flat_map(|script| script.lines());
    for line in lines.map(str::trim).filter(|line| !line.is_empty()) {
        let (action, expected) = line.split_once(" => ").unwrap_or((line, ""));
        let result = checker.apply_action(parse_action(action));
        let context = format!("at `{line}`\n{}", checker.format_transcript());
        assert_eq!(result, Ok(()), "{context}");

        let mut expected = expected.splitn(3, " | ").filter(|field| !field.is_empty());
        if let Some(expected_state) = expected.next() {
            let state = LaneState::compute(&checker.system.lane, &checker.system.observe_lane());
            assert_eq!(state.to_string(), expected_state, "{context}");
            assert_eq!(serde_json::json!(state), expected_state, "{context}");
        }
        if let Some(expected_command) = expected.next() {
            let command = checker.state.next_command.as_deref().unwrap_or("nothing");
            assert_eq!(
                command.trim_start_matches("twogate "),
                expected_command,
                "{context}"
            );
        }
        let error_message = &checker.history.last().unwrap().1.error_message;
        match expected.next() {
            Some(fragment) => assert!(error_message.contains(fragment), "{context}"),
            None => assert_eq!(error_message, "", "{context}"),
        }
    }
    checker.system
}

fn parse_action(text: &str) -> Action {
    let mut action = Action::new("");
    let mut arguments = Vec::new();
    for token in text.split_whitespace() {
        if let Some(count) = token.strip_prefix("!crash_after_events=") {
            action.crash_after_events = Some(count.parse().unwrap());
        } else if let Some(behavior) = token.strip_prefix('!') {
            action.behavior = behavior.parse().unwrap();
        } else if let Some((file_name, content)) = token.split_once('=') {
            let index = FILE_NAMES
                .iter()
                .position(|name| *name == file_name)
                .unwrap();
            action.edits[index] = Some(content.parse().unwrap());
        } else {
            arguments.push(token);
        }
    }
    action.command_line = arguments.join(" ");
    action
}
