//! Derives the sandbox policy and the redactor for one call from the worktree and the settings.

mod deny_rules;
mod protected_paths;
mod secret_files;
mod user_settings;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) use deny_rules::DenyRules;

use crate::config::Settings;
use crate::git::{GitConfig, GitProgram, Scan};
use crate::model::RepoPath;
use crate::sandbox::{Network, Sandbox, SandboxPolicy};
use crate::secret::Redactor;
use crate::sys::process::run_in_parallel;
use crate::sys::program::{find_common_dir, list_paths};
use crate::{Context, Error, Result};

/// Each masked path is one mount, and part of one argument of at most 128 KiB.
const MAX_UNREADABLE_PATHS: usize = 1000;

/// The kind of command that runs in the sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Workload {
    Plan,
    Write,
    Review,
    /// A check's output is redacted, so unlike a model's command it may read secret files.
    Check,
}

/// The sandbox policy and the redactor of one call.
pub(crate) struct Containment {
    pub policy: SandboxPolicy,
    pub redactor: Redactor,
    /// The untracked and ignored files that look like credentials.
    pub secret_files: Vec<PathBuf>,
    pub deny_rules: DenyRules,
    /// Whether the provider's web search is left as the user configured it.
    pub allows_web_search: bool,
    pub git: GitProgram,
    pub git_config: GitConfig,
}

impl Containment {
    /// Builds the containment for `root`, which is a worktree or a plain directory.
    pub(crate) fn new(
        context: &Context,
        root: &Path,
        workload: Workload,
        settings: &Settings,
    ) -> Result<Self> {
        Self::from_scan(context, root, None, workload, settings)
    }

    /// Like [`Self::new`], but does not walk the worktree if it is given a `scan` of it.
    pub(crate) fn from_scan(
        context: &Context,
        root: &Path,
        scan: Option<&Scan>,
        workload: Workload,
        settings: &Settings,
    ) -> Result<Self> {
        let git = GitProgram::find(context)?;
        let mut policy = build_base_policy(context, root, workload, settings)?;
        let search_worktree = || {
            let unversioned = match scan {
                Some(scan) => scan.list_unversioned(),
                None => secret_files::list_unversioned(&git, root)?,
            };
            Ok::<_, Error>((
                secret_files::find_secret_files(&git, root, &unversioned)?,
                unversioned,
            ))
        };
        let (files, git_settings) = run_in_parallel(search_worktree, || {
            Ok::<_, Error>((
                git.load_config(root)?,
                protected_paths::list_agent_settings(&git, &policy)?,
            ))
        });
        let (secret_files, unversioned) = files?;
        let (git_config, agent_settings) = git_settings?;
        protected_paths::add_protected_paths(
            &mut policy,
            context,
            &git_config,
            &unversioned,
            &agent_settings,
        );

        user_settings::protect_user_settings(&mut policy, context)?;
        for path in scan.map_or_default(Scan::list_concurrently_written_paths) {
            protected_paths::protect_path(&mut policy, &path);
        }

        let mut deny_rules = DenyRules::default();
        if workload != Workload::Check {
            deny_rules = DenyRules::load(context, root, settings.claude_settings_json.clone())?;
            policy.unreadable_paths.extend(deny_rules.list_matches());
            policy
                .unreadable_paths
                .extend(secret_files::list_login_files(context));
            policy.unreadable_paths.extend(
                secret_files
                    .iter()
                    .filter_map(|path| path.canonicalize().ok()),
            );
        }
        let passed_paths = list_paths(context, "CL_PASS_FILES");
        let is_passed = |path: &Path| passed_paths.iter().any(|passed| path.starts_with(passed));
        for path in &secret_files {
            // A test suite may generate a key on each run.
            if workload != Workload::Check || !is_passed(path) {
                protected_paths::protect_path(&mut policy, path);
            }
        }
        if workload != Workload::Review {
            policy.unreadable_paths.retain(|path| !is_passed(path));
        }
        let mut containment = Self {
            policy,
            redactor: Redactor::new(&context.env, &secret_files),
            secret_files,
            deny_rules,
            allows_web_search: settings.net,
            git,
            git_config,
        };
        containment.remove_redundant_paths()?;
        Ok(containment)
    }

    /// Makes those of `paths` that are regular files in the worktree unreadable.
    pub(crate) fn hide_files(&mut self, paths: &[RepoPath]) -> Result<()> {
        for path in paths {
            let path = self.policy.root.join(OsStr::from_bytes(path.as_bytes()));
            if path.is_file() && !path.is_symlink() {
                self.policy
                    .unreadable_paths
                    .extend(path.canonicalize().ok());
            }
        }
        self.remove_redundant_paths()
    }

    /// A mount point cannot be created below a masked or read-only directory.
    fn remove_redundant_paths(&mut self) -> Result<()> {
        let policy = &mut self.policy;
        let unreadable = policy.unreadable_paths.clone();
        let protected = policy.protected_paths.clone();
        // A rule that covers the whole worktree would mask every file.
        policy.unreadable_paths.retain(|path| {
            !policy.root.starts_with(path)
                && !path
                    .ancestors()
                    .skip(1)
                    .any(|parent| unreadable.contains(parent) && !policy.root.starts_with(parent))
        });
        policy.protected_paths.retain(|path| {
            !path
                .ancestors()
                .any(|path| policy.unreadable_paths.contains(path))
                && !path
                    .ancestors()
                    .skip(1)
                    .any(|parent| protected.contains(parent))
        });
        match policy.unreadable_paths.iter().nth(MAX_UNREADABLE_PATHS) {
            None => Ok(()),
            Some(example) => Err(Error::input(
                format!(
                    "more than {MAX_UNREADABLE_PATHS} files must be hidden from the model, such \
                     as {}",
                    example.display()
                ),
                "deny their directory as a whole, with a rule such as `Read(./DIRECTORY/**)` in \
                 .claude/settings.local.json",
            )),
        }
    }
}

/// Builds the part of the policy that depends only on the settings and the environment.
fn build_base_policy(
    context: &Context,
    root: &Path,
    workload: Workload,
    settings: &Settings,
) -> Result<SandboxPolicy> {
    let mode = match workload {
        Workload::Plan => settings.plan_sandbox,
        Workload::Write => settings.sandbox,
        Workload::Review => settings.review_sandbox,
        Workload::Check => settings.check_sandbox,
    };
    let pass_env = if workload == Workload::Review {
        &[][..]
    } else {
        &settings.pass_env
    };
    let mut policy = SandboxPolicy::new(
        root,
        mode,
        &crate::git::remove_repo_variables(&context.env),
        pass_env,
    );
    if mode == Sandbox::WorkspaceWrite && workload != Workload::Review {
        policy.writable_roots = resolve_writable_roots(context, root, settings)?;
        if settings.net {
            policy.network = Network::Open;
        } else if workload == Workload::Check {
            policy.network = Network::Loopback;
        }
    }
    Ok(policy)
}

/// Whether a check in `root` can delete or replace a path that is hidden from reviewers. That would
/// remove the mount which masks the path, or keep a reviewer's sandbox from starting.
pub(crate) fn can_check_write_hidden_path(
    context: &Context,
    root: &Path,
    settings: &Settings,
) -> Result<bool> {
    let is_unsandboxed = settings.check_sandbox == Sandbox::DangerFullAccess;
    let mut hidden_paths =
        DenyRules::load(context, root, settings.claude_settings_json.clone())?.list_matches();
    if hidden_paths.is_empty() && !is_unsandboxed && list_paths(context, "CL_PASS_FILES").is_empty()
    {
        return Ok(false);
    }
    let containment = match Containment::new(context, root, Workload::Check, settings) {
        Ok(containment) => containment,
        // Each check reports this error as its own stage.
        Err(Error::Input { .. }) => return Ok(false),
        Err(error) => return Err(error),
    };
    let policy = &containment.policy;
    hidden_paths.extend(containment.secret_files);
    Ok(hidden_paths.iter().any(|path| {
        if is_unsandboxed {
            return path.starts_with(root);
        }
        let mut ancestors = path.ancestors();
        policy.is_writable(path) && !ancestors.any(|path| policy.protected_paths.contains(path))
    }))
}

/// Loads the redactor for text that goes to no sandbox, such as a note or a report.
pub(crate) fn load_redactor(context: &Context, root: &Path) -> Result<Redactor> {
    let git = GitProgram::find(context)?;
    let unversioned = secret_files::list_unversioned(&git, root)?;
    Ok(Redactor::new(
        &context.env,
        &secret_files::find_secret_files(&git, root, &unversioned)?,
    ))
}

/// Returns the root of the main worktree, if `root` is a linked one.
fn find_main_worktree(root: &Path) -> Option<PathBuf> {
    let common_dir = find_common_dir(root)?;
    let main = common_dir.parent()?;
    (common_dir.ends_with(".git") && main != root).then(|| main.to_owned())
}

/// Refuses a root that leads to a git directory.
fn resolve_writable_roots(
    context: &Context,
    root: &Path,
    settings: &Settings,
) -> Result<Vec<PathBuf>> {
    let reaches_git = |writable: &Path| {
        let is_git = |directory: &Path| {
            directory.join("HEAD").is_file() && directory.join("objects").is_dir()
        };
        find_common_dir(root).is_some_and(|git| git.starts_with(writable))
            || writable.ancestors().any(is_git)
    };
    let (origin, removal) = if context.env.get("CL_WRITABLE_ROOTS").is_some() {
        ("CL_WRITABLE_ROOTS".to_owned(), "`unset CL_WRITABLE_ROOTS`")
    } else {
        let files = crate::config::list_user_files(context);
        let file = files
            .first()
            .map_or_default(|path| path.display().to_string());
        (file, "remove it from `writable_roots`")
    };
    let resolve = |input: &PathBuf| {
        let build_error = |reason: &str, hint: String| {
            Error::input(format!("{origin}: {} {reason}", input.display()), hint)
        };
        match input.canonicalize() {
            Err(error) => Err(build_error(
                &format!("cannot be used: {error}"),
                format!("create it, or {removal}"),
            )),
            Ok(writable) if reaches_git(&writable) => Err(build_error(
                "would let a turn write to a git directory",
                format!("name a narrower directory, or {removal}: twogate makes the commits"),
            )),
            Ok(writable) => Ok(writable),
        }
    };
    settings.writable_roots.iter().map(resolve).collect()
}
