//! The working directory, environment, cancellation token and progress callback that the caller
//! provides. The library itself reads no environment and prints nothing.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::model::{LaneName, Provider, Signal};
use crate::{Error, Result};

/// The environment that settings are read from, and that child processes inherit.
#[derive(Clone, Default)]
pub struct Env(Arc<BTreeMap<OsString, OsString>>);

impl Env {
    /// Returns the value of the variable `name`. An empty value counts as unset.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    /// Iterates over each variable's name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// Returns this environment with the variable `name` set to `value`.
    #[must_use]
    pub fn with(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        Arc::make_mut(&mut self.0).insert(name.into(), value.into());
        self
    }

    /// Returns a copy without the variables whose name and value satisfy `predicate`.
    #[must_use]
    pub(crate) fn without(&self, predicate: impl Fn(&OsStr, &OsStr) -> bool) -> Self {
        self.iter()
            .filter(|(name, value)| !predicate(name, value))
            .collect()
    }
}

impl<K: Into<OsString>, V: Into<OsString>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(variables: I) -> Self {
        Self(Arc::new(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        ))
    }
}

/// The content of the user's settings file.
#[derive(Clone)]
pub(crate) enum UserSettings {
    /// Each value, under the name and in the syntax of its environment variable. Child processes do
    /// not inherit them.
    Valid(Env),
    Invalid {
        cause: String,
        hint: String,
    },
}

impl UserSettings {
    pub(crate) fn get(&self, variable: &str) -> Option<&OsStr> {
        match self {
            Self::Valid(values) => values.get(variable),
            Self::Invalid { .. } => None,
        }
    }

    pub(crate) fn ensure_valid(&self) -> Result<()> {
        match self {
            Self::Valid(_) => Ok(()),
            Self::Invalid { cause, hint } => Err(Error::input(cause, hint)),
        }
    }
}

/// Cancels running operations. Clones share one state, so any thread can cancel.
#[derive(Debug, Clone, Default)]
pub struct CancellationToken {
    signal: Arc<OnceLock<Signal>>,
    parent: Option<Arc<Self>>,
}

impl CancellationToken {
    /// Terminates the running providers, and makes their operations return [`Error::Interrupted`].
    pub fn request(&self, signal: Signal) {
        self.signal.get_or_init(|| signal);
    }

    /// Returns a token that this one cancels, and that can also be cancelled alone.
    pub(crate) fn create_child(&self) -> Self {
        Self {
            signal: Arc::default(),
            parent: Some(Arc::new(self.clone())),
        }
    }

    /// Fails with [`Error::Interrupted`] if cancellation has been requested.
    pub fn check(&self) -> Result<()> {
        if let Some(parent) = &self.parent {
            parent.check()?;
        }
        self.signal
            .get()
            .map_or(Ok(()), |signal| Err(Error::Interrupted(*signal)))
    }
}

/// An event to show the user while an operation runs. It is never part of the result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    /// A stage of work began, such as "implementing" or "reviewing, round 2".
    Phase(String),
    /// A provider call began.
    Calling {
        /// The provider that is called.
        provider: Provider,
        /// The requested model. `None` leaves the choice to the provider.
        model: Option<String>,
        /// The requested reasoning effort.
        effort: String,
    },
    /// A provider's current action.
    Action(Provider, String),
    /// Information, such as the owner of a lock that is awaited.
    Note(String),
    /// A condition that does not stop the operation, but that the user may not intend.
    Warning(String),
    /// An event of one of the lanes that a queue runs at once.
    Lane(LaneName, Box<Self>),
    /// A queue has finished with a lane.
    LaneEnded {
        /// The lane.
        lane: LaneName,
        /// How it ended, in one word.
        outcome: &'static str,
    },
}

/// An operation's working directory, environment, cancellation token and progress callback.
#[derive(Clone)]
pub struct Context {
    /// The absolute directory from which the repository and relative paths are resolved.
    pub cwd: PathBuf,
    /// Provides the settings, and the `PATH` that is searched for git and the providers.
    pub env: Env,
    /// Cancels the operation from another thread.
    pub cancellation: CancellationToken,
    pub(crate) user_settings: UserSettings,
    progress: Arc<dyn Fn(Progress) + Send + Sync>,
    /// Receives the path of each temporary directory, for a caller that may abandon the operation's
    /// thread.
    pub(crate) temp_dir_sender: Option<std::sync::mpsc::Sender<PathBuf>>,
}

impl Context {
    /// Returns a context that reports no progress. For `env`, most callers pass
    /// `std::env::vars_os().collect()`. `config::load_user_settings` adds the user's settings file.
    pub fn new(cwd: impl AsRef<Path>, env: Env) -> Self {
        Self {
            cwd: cwd.as_ref().to_owned(),
            env,
            cancellation: CancellationToken::default(),
            user_settings: UserSettings::Valid(Env::default()),
            progress: Arc::new(|_| {}),
            temp_dir_sender: None,
        }
    }

    /// Sets the progress callback. `listener` may be called from any thread.
    #[must_use]
    pub fn on_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self {
            progress: Arc::new(listener),
            ..self
        }
    }

    /// Whether Claude Code started this process, so that a model reads its output.
    pub(crate) fn is_caller_claude_code(&self) -> bool {
        self.env.get("CLAUDECODE").is_some()
    }

    /// Returns the value of `variable`, or else that of its key in the user's settings file.
    pub(crate) fn get_setting(&self, variable: &str) -> Option<&OsStr> {
        self.env
            .get(variable)
            .or_else(|| self.user_settings.get(variable))
    }

    /// Passes `progress` to the progress callback.
    pub fn report(&self, progress: Progress) {
        (self.progress)(progress);
    }
}
