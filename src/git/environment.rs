//! Finds the git program and builds its environment. `drivers.rs` and `provider_env.rs` disable the
//! programs that git's configuration names.

use std::path::PathBuf;

use crate::sys::program::ProgramResolver;
use crate::{Context, Env, Error, Result};

/// Variables that point git at another repository, index or store, or change what its arguments
/// mean.
const REPO_VARIABLES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIFF_OPTS",
    "GIT_DIR",
    "GIT_EXTERNAL_DIFF",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// The environment for a child that must find its repository from its directory, as under a git
/// hook.
pub fn remove_repo_variables(env: &Env) -> Env {
    env.without(|name, _| REPO_VARIABLES.iter().any(|variable| name == *variable))
}

/// The git program, and the environment that it and its children run in.
#[derive(Clone)]
pub struct GitProgram {
    /// The caller's context, without the variables in [`REPO_VARIABLES`].
    pub(super) context: Context,
    pub(super) path: PathBuf,
    pub(super) env: Env,
}

impl GitProgram {
    /// Resolves git on the entries of `PATH` that no turn can write.
    pub fn find(context: &Context) -> Result<Self> {
        let mut context = context.clone();
        context.env = remove_repo_variables(&context.env);
        let resolver = ProgramResolver::new(&context);
        let path = resolver.find_program("git").ok_or_else(|| {
            let hint = resolver.explain_skipped_program("git");
            Error::input(
                "git is not on the PATH",
                hint.unwrap_or_else(|| "install git 2.39 or later".to_owned()),
            )
        })?;
        // A replace ref changes the content of an id locally, but not what a push sends.
        let env = resolver
            .build_env()
            .with("GIT_NO_REPLACE_OBJECTS", "1")
            .with("GIT_OPTIONAL_LOCKS", "0");
        Ok(Self { context, path, env })
    }
}
