//! Applies actions to a system under test, and checks each result with the oracle.

use std::fmt::Write;
use std::ops::Range;

use super::actions::Action;
use super::oracle::{ActionResult, ObservedState, Oracle, Violation};

/// An upper bound on the number of next commands from any state to a landed lane.
const MAX_STEPS: usize = 20;
/// The highest exit code that does not report an internal error.
const MAX_EXIT_CODE: i32 = 4;

/// The simulation, or the binary in a real repository.
pub trait SystemUnderTest {
    /// Further weighted commands, which are unsupported or too slow on another system.
    const EXTRA_COMMANDS: &[(u32, &str)] = &[];

    fn new() -> Self;
    fn execute_action(&mut self, action: &Action) -> ActionResult;
    fn observe_state(&mut self) -> ObservedState;
}

#[derive(Clone)]
pub struct ModelChecker<S> {
    pub system: S,
    pub state: ObservedState,
    pub history: Vec<(Action, ActionResult)>,
    oracle: Oracle,
}

impl<S: SystemUnderTest> ModelChecker<S> {
    pub fn new() -> Self {
        let mut system = S::new();
        Self {
            state: system.observe_state(),
            system,
            history: Vec::new(),
            oracle: Oracle::default(),
        }
    }

    pub fn apply_action(&mut self, action: Action) -> Result<(), Violation> {
        let result = self.system.execute_action(&action);
        let before = std::mem::replace(&mut self.state, self.system.observe_state());
        let oracle_result = self
            .oracle
            .check_transition(&before, &action, &result, &self.state);
        let is_internal_error = action.is_twogate_command()
            && result.exit_code.is_some_and(|code| code > MAX_EXIT_CODE);
        self.history.push((action, result));
        oracle_result?;
        if is_internal_error {
            return Err("a command exited with an internal error");
        }
        Ok(())
    }

    pub fn apply_random_action(&mut self, rng: &mut fastrand::Rng) -> Result<(), Violation> {
        let next_command = self.state.next_command.as_deref();
        self.apply_action(Action::generate(rng, next_command, S::EXTRA_COMMANDS))
    }

    /// Runs each printed next command, with providers that succeed, until the lane is closed.
    pub fn run_next_commands(&mut self) -> Result<(), Violation> {
        for _ in 0..MAX_STEPS {
            let Some(command_line) = &self.state.next_command else {
                return Ok(());
            };
            self.apply_action(Action::with_passing_edits(command_line, self.state.files))?;
        }
        Err("the printed commands do not lead to release")
    }

    pub fn format_transcript(&self) -> String {
        let mut lines = String::new();
        for (action, result) in &self.history {
            writeln!(
                lines,
                "{action} => {:?} {}",
                result.exit_code, result.error_message
            )
            .unwrap();
        }
        format!("{lines}{:?}", self.state)
    }

    /// Removes each action without which `violation` still occurs, and returns the transcript.
    pub fn shrink_failure(&self, violation: Violation) -> String {
        let reproduce = |actions: &[Action]| {
            let mut checker = Self::new();
            let result = actions
                .iter()
                .try_for_each(|action| checker.apply_action(action.clone()))
                .and_then(|()| checker.run_next_commands());
            (result == Err(violation)).then_some(checker)
        };
        let mut actions: Vec<_> = self
            .history
            .iter()
            .map(|(action, _)| action.clone())
            .collect();
        // One removal can make a later action removable, so there is a second pass.
        for _ in 0..2 {
            for index in (0..actions.len()).rev() {
                let mut candidate = actions.clone();
                candidate.remove(index);
                if reproduce(&candidate).is_some() {
                    actions = candidate;
                }
            }
        }
        match reproduce(&actions) {
            Some(checker) => checker.format_transcript(),
            None => "The failure did not reproduce.".to_owned(),
        }
    }
}

/// Returns the range `FIRST..END` in the environment `variable`, or else `0..default_count`.
pub fn read_seed_range(variable: &str, default_count: u64) -> Range<u64> {
    std::env::var(variable).map_or(0..default_count, |range| {
        let (first, end) = range.split_once("..").expect("a range such as 0..1000");
        first.parse().unwrap()..end.parse().unwrap()
    })
}
