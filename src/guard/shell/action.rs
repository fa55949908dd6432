//! The interface between the interpreter and the code that evaluates a script's actions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The value of a shell word. `None` if it is known only at run time.
pub type Word = Option<String>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GitCall {
    pub directory: Option<PathBuf>,
    /// The variables that the script exports to git.
    pub env: BTreeMap<String, Word>,
    pub args: Vec<Word>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Git(GitCall),
    /// Runs twogate with `args`. `directory` is `None` if it is known only at run time.
    Twogate {
        directory: Option<PathBuf>,
        args: Vec<Word>,
    },
    /// Writes this file.
    Write(PathBuf),
    /// Runs a program that may modify any file.
    Program,
    /// Runs a program that edits files and then commits, tags or pushes them.
    ReleaseProgram,
    /// Runs commands that the interpreter cannot determine.
    Unanalyzable,
}

/// The possible handler states after an action.
pub struct Outcome<S> {
    pub success_states: Vec<S>,
    pub failure_states: Vec<S>,
    pub stdout: Word,
}

impl<S: Clone> Outcome<S> {
    /// Ends the execution path.
    pub fn unreachable() -> Self {
        Self {
            success_states: Vec::new(),
            failure_states: Vec::new(),
            stdout: None,
        }
    }

    pub fn success(state: S) -> Self {
        Self {
            success_states: vec![state],
            ..Self::unreachable()
        }
    }

    pub fn failure(state: S) -> Self {
        Self {
            failure_states: vec![state],
            ..Self::unreachable()
        }
    }

    /// The action may succeed or fail, with the same `state`.
    pub fn either(state: S) -> Self {
        Self {
            failure_states: vec![state.clone()],
            ..Self::success(state)
        }
    }

    pub fn with_stdout(self, stdout: Word) -> Self {
        Self { stdout, ..self }
    }
}

pub trait ActionHandler {
    /// The accumulated effects of the actions along one execution path.
    type State: Clone + PartialEq;

    /// Applies `action`, whose text in the script is `source`, to `state`.
    fn handle_action(
        &mut self,
        state: &Self::State,
        action: &Action,
        source: &str,
    ) -> Outcome<Self::State>;

    /// Handles a change to `directory`, and returns whether it is certain to succeed.
    fn enter_directory(&mut self, directory: &Path) -> bool;

    /// Handles a change to a directory that is known only at run time.
    fn enter_unknown_directory(&mut self) {}

    /// Observes each command other than a change of directory, even one that has no action.
    fn observe_command(&mut self, _directory: Option<&Path>, _args: &[Word]) {}
}
