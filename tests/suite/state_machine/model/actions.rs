//! The actions of a sequence. Each is a command line, so a failure prints as a transcript.

use std::fmt;

use super::git::{Content, FAILING_CONTENT, FILE_NAMES, Files};

/// How the providers respond, if the command calls one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ProviderBehavior {
    /// A turn completes. A reviewer approves, and resolves every open finding.
    Approve,
    /// A reviewer approves, and resolves no finding.
    ApproveWithoutResolving,
    /// A reviewer raises a finding.
    Reject,
    /// The call fails, after a writing turn has made its edits.
    Fail,
    /// twogate and the provider are killed, after a writing turn has made its edits.
    Killed,
    /// The provider cannot be started.
    Unavailable,
    /// The first call reaches a rate limit, after a writing turn has made its edits. Later calls
    /// behave like `Approve`.
    RateLimited,
}

#[derive(Debug, Clone)]
pub struct Action {
    pub command_line: String,
    pub behavior: ProviderBehavior,
    /// The content that a writing turn gives each file. `None` leaves the file unchanged.
    pub edits: [Option<Content>; 3],
    /// The command crashes once it has recorded this many events. Only the simulation supports it.
    pub crash_after_events: Option<usize>,
}

/// The weighted actions other than twogate commands. `user_actions.sh` defines the functions.
const USER_ACTIONS: &[(u32, &str)] = &[
    (8, "edit FILE CONTENT"),
    (3, "edit_plan CONTENT"),
    (3, "commit"),
    (3, "pull c UPSTREAM"),
    (1, "pull FILE UPSTREAM"),
    (1, "push"),
    (2, "fetch c UPSTREAM"),
    (2, "switch side"),
    (2, "switch main"),
    (1, "hotfix"),
    (1, "stash"),
    (1, "unstash"),
    (1, "toggle_excludes"),
    (1, "damage_journal"),
    (1, "git update-index --assume-unchanged a"),
];

const PLAN_COMMAND: &str = "twogate plan x -m Brief";

const OPENING_COMMANDS: &[(u32, &str)] = &[
    (3, PLAN_COMMAND),
    (1, "twogate wave x -m Quick --no-plan"),
    (4, "twogate adopt x --base origin/main -m Intent"),
];

const TWOGATE_COMMANDS: &[(u32, &str)] = &[
    (1, "twogate plan x -m Brief"),
    (2, "twogate show x plan"),
    (3, "twogate show x diff"),
    (3, "twogate approve x plan"),
    (4, "twogate approve x review"),
    (1, "twogate reject x plan No"),
    (2, "twogate reject x review No"),
    (3, "twogate impl x"),
    (2, "twogate revise x"),
    (1, "twogate revise x More"),
    (2, "twogate prompt x More"),
    (5, "twogate gate x"),
    (2, "twogate waive x FINDING Fine"),
    (5, "twogate release x"),
    (2, "twogate release x --commit"),
    (2, "twogate rebase x"),
    (1, "twogate recover"),
    (1, "twogate run x --max-rounds ROUNDS"),
    (1, "twogate run x --max-rounds ROUNDS --wait-for-quota"),
    (1, "twogate wave x"),
    (1, "twogate wave x -m Other"),
    (1, "twogate wave x -m Quick --no-plan"),
    (2, "twogate adopt x --base origin/main -m Intent"),
    (2, "twogate review x"),
];

const PROVIDER_BEHAVIORS: &[(u32, ProviderBehavior)] = &[
    (12, ProviderBehavior::Approve),
    (1, ProviderBehavior::Unavailable),
    (1, ProviderBehavior::RateLimited),
    (2, ProviderBehavior::ApproveWithoutResolving),
    (3, ProviderBehavior::Reject),
    (2, ProviderBehavior::Fail),
    (2, ProviderBehavior::Killed),
];

impl Action {
    /// Returns an action whose providers succeed and write nothing.
    pub fn new(command_line: &str) -> Self {
        Self {
            command_line: command_line.to_owned(),
            behavior: ProviderBehavior::Approve,
            edits: [None; 3],
            crash_after_events: None,
        }
    }

    /// Returns an action whose writing turn fixes the check on `files`, and writes new content.
    pub fn with_passing_edits(command_line: &str, files: Files) -> Self {
        let mut edits = files.map(|content| (content == FAILING_CONTENT).then_some(1));
        edits[0] = Some(files[0].max(100) + 1);
        Self {
            edits,
            ..Self::new(command_line)
        }
    }

    /// Returns a random action. `next_command` is frequent, so that sequences reach late states.
    pub fn generate(
        rng: &mut fastrand::Rng,
        next_command: Option<&str>,
        extra_commands: &[(u32, &str)],
    ) -> Self {
        let template = match (rng.u8(..10), next_command) {
            // A lane that does not exist yet can start in any way.
            (0..2, None) | (0..4, Some(PLAN_COMMAND)) => choose_weighted(rng, OPENING_COMMANDS),
            (0..4, Some(command_line)) => command_line,
            (0..7, _) if rng.u8(..100) == 0 => "twogate abandon x",
            (0..7, _) => choose_weighted(rng, &[TWOGATE_COMMANDS, extra_commands].concat()),
            _ => choose_weighted(rng, USER_ACTIONS),
        };
        // There are few contents, so that a file often returns to its approved version.
        let command_line = template
            .replace("FILE", FILE_NAMES[rng.usize(..2)])
            .replace("CONTENT", &rng.u16(..=FAILING_CONTENT).to_string())
            .replace("UPSTREAM", &rng.u16(10..13).to_string())
            .replace("FINDING", &format!("F{}", rng.u8(1..4)))
            .replace("ROUNDS", &rng.u8(1..6).to_string());
        let mut edits = [None; 3];
        edits[rng.usize(..2)] = Some(rng.u16(..=FAILING_CONTENT));
        Self {
            command_line,
            behavior: choose_weighted(rng, PROVIDER_BEHAVIORS),
            edits,
            crash_after_events: (rng.u8(..12) == 0).then(|| rng.usize(..5)),
        }
    }

    pub fn is_twogate_command(&self) -> bool {
        self.command_line.starts_with("twogate")
    }

    pub fn split_arguments(&self) -> Vec<&str> {
        self.command_line.split(' ').collect()
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            command_line,
            behavior,
            edits,
            crash_after_events,
        } = self;
        f.write_str(command_line)?;
        if self.is_twogate_command() {
            write!(
                f,
                "  ({behavior:?}, writes {edits:?}, crashes after {crash_after_events:?})"
            )?;
        }
        Ok(())
    }
}

fn choose_weighted<T: Copy>(rng: &mut fastrand::Rng, choices: &[(u32, T)]) -> T {
    let total_weight: u32 = choices.iter().map(|(weight, _)| weight).sum();
    let index = rng.u32(..total_weight) as usize;
    choices
        .iter()
        .flat_map(|&(weight, choice)| (0..weight).map(move |_| choice))
        .nth(index)
        .expect("index is less than total_weight")
}
