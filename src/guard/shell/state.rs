//! The interpreter's abstract states, and the join of two execution paths.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::action::{ActionHandler, Word};

pub type InputState<H> = AbstractState<<H as ActionHandler>::State>;
pub type OutputStates<H> = BranchStates<<H as ActionHandler>::State>;

#[derive(Clone, Default)]
pub struct ShellState {
    /// `PWD` is the working directory.
    pub variables: BTreeMap<String, Word>,
    pub exported_names: BTreeSet<String>,
    pub functions: BTreeMap<String, Word>,
    /// The positional parameters. `None` if their number is unknown.
    pub args: Option<Vec<Word>>,
}

impl ShellState {
    pub fn get_variable(&self, name: &str) -> Word {
        self.variables.get(name).cloned().flatten()
    }

    pub fn set_variable(&mut self, name: &str, value: Word) {
        self.variables.insert(name.to_owned(), value);
    }

    pub fn set_working_directory(&mut self, directory: Option<&Path>) {
        self.set_variable("PWD", directory.and_then(Path::to_str).map(str::to_owned));
    }

    /// Returns the absolute path that `word` names.
    pub fn resolve_path(&self, word: Option<&str>) -> Option<PathBuf> {
        let path = Path::new(word?);
        if path.is_absolute() {
            Some(path.to_owned())
        } else {
            Some(Path::new(&self.get_variable("PWD")?).join(path))
        }
    }
}

/// The state at one point in a script. With no handler states, the point is unreachable.
#[derive(Clone)]
pub struct AbstractState<S> {
    pub shell: ShellState,
    pub handler_states: Vec<S>,
}

impl<S: Clone + PartialEq> AbstractState<S> {
    pub fn unreachable() -> Self {
        Self {
            shell: ShellState::default(),
            handler_states: Vec::new(),
        }
    }

    pub fn is_unreachable(&self) -> bool {
        self.handler_states.is_empty()
    }

    pub fn join(mut self, other: Self) -> Self {
        if self.is_unreachable() {
            return other;
        }
        if other.is_unreachable() {
            return self;
        }
        join_bindings(&mut self.shell.variables, other.shell.variables);
        join_bindings(&mut self.shell.functions, other.shell.functions);
        self.shell.exported_names.extend(other.shell.exported_names);
        if self.shell.args != other.shell.args {
            self.shell.args = None;
        }
        extend_unique(&mut self.handler_states, other.handler_states);
        self
    }
}

/// A name becomes unknown unless both maps bind it to the same value.
fn join_bindings(bindings: &mut BTreeMap<String, Word>, other: BTreeMap<String, Word>) {
    for (name, value) in bindings.iter_mut() {
        if other.get(name) != Some(value) {
            *value = None;
        }
    }
    for name in other.into_keys() {
        bindings.entry(name).or_default();
    }
}

pub fn extend_unique<T: PartialEq>(items: &mut Vec<T>, additions: impl IntoIterator<Item = T>) {
    for item in additions {
        if !items.contains(&item) {
            items.push(item);
        }
    }
}

/// The states after a statement, by exit status.
pub struct BranchStates<S> {
    pub success: AbstractState<S>,
    pub failure: AbstractState<S>,
    pub stdout: Word,
}

impl<S: Clone + PartialEq> BranchStates<S> {
    pub fn new(success: AbstractState<S>, failure: AbstractState<S>) -> Self {
        Self {
            success,
            failure,
            stdout: None,
        }
    }

    pub fn success(state: AbstractState<S>) -> Self {
        Self::new(state, AbstractState::unreachable())
    }

    pub fn failure(state: AbstractState<S>) -> Self {
        Self::new(AbstractState::unreachable(), state)
    }

    /// The statement may succeed or fail, with the same `state`.
    pub fn either(state: AbstractState<S>) -> Self {
        Self::new(state.clone(), state)
    }

    pub fn with_stdout(self, stdout: Word) -> Self {
        Self { stdout, ..self }
    }

    /// Returns the state for a successor that ignores the exit status.
    pub fn into_joined(self) -> AbstractState<S> {
        self.success.join(self.failure)
    }

    pub fn join(self, other: Self) -> Self {
        Self::new(
            self.success.join(other.success),
            self.failure.join(other.failure),
        )
    }
}
