//! Evaluates a command's actions against the real repositories, and checks each publication.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tempfile::TempDir;

use super::classify::{Classification, find_subcommand};
use super::decision::Denial;
use super::git_args::{GitInvocation, GitOperation, RepoEnv};
use super::inputs::CommandInputs;
use super::keywords::mentions_publishing;
use super::operations::simulate_operation;
use super::policy::PublicationPolicy;
use super::shell::{Action, ActionHandler, GitCall, Outcome, Word, interpret_script};
use super::simulate::{PredictedExit, SimulatedRepo, SimulatedWorktree};
use super::state::EvaluationState;
use super::unknown_effect::{UnknownEffect, build_unknown_outcome, find_unknown_effect};
use crate::git::Repo;
use crate::sys::temp_dir;
use crate::{Context, Result, text};

/// The twogate subcommands that modify no file and no verdict. `release` commits only an approved
/// change.
const SAFE_SUBCOMMANDS: [&str; 9] = [
    "", "audit", "doctor", "help", "log", "release", "report", "show", "status",
];

/// The members of `SAFE_SUBCOMMANDS` that neither print nor commit a lane's change.
const STATUS_SUBCOMMANDS: [&str; 6] = ["", "audit", "doctor", "help", "log", "status"];

const MAX_ALIAS_DEPTH: usize = 5;

type Evaluation = Result<Outcome<EvaluationState>, Denial>;

#[derive(Clone)]
struct DiscoveredRepo {
    repo: Repo,
    /// `None` if no open lane has written.
    policy: Option<Rc<PublicationPolicy>>,
}

/// The denial of a step whose effect is unknown. It applies only if the command's inputs contain
/// the work of a lane in `repo`.
struct DeferredDenial {
    repo: Repo,
    policy: Rc<PublicationPolicy>,
    denial: Denial,
}

struct Evaluator<'a> {
    context: &'a Context,
    /// Created on first use.
    scratch_directory: Option<TempDir>,
    repo_cache: BTreeMap<(PathBuf, RepoEnv), Option<DiscoveredRepo>>,
    inputs: CommandInputs,
    /// The first for each repository, by common directory.
    deferred_denials: BTreeMap<PathBuf, DeferredDenial>,
    alias_depth: usize,
    classification: Classification,
    denial: Option<Denial>,
}

/// Evaluates `script` in `context.cwd`. The classification includes the actions of shell aliases.
pub fn evaluate_script(context: &Context, script: &str) -> Result<Classification, Denial> {
    let mut evaluator = Evaluator {
        context,
        scratch_directory: None,
        repo_cache: BTreeMap::new(),
        inputs: CommandInputs::new(script, &context.cwd),
        deferred_denials: BTreeMap::new(),
        alias_depth: 0,
        classification: Classification::default(),
        denial: None,
    };
    let variables = [
        ("HOME", context.env.get("HOME")),
        ("TMPDIR", context.env.get("TMPDIR")),
        ("PWD", Some(context.cwd.as_os_str())),
    ];
    let env = BTreeMap::from(variables.map(|(name, value)| {
        let value = value.and_then(OsStr::to_str).map(str::to_owned);
        (name.to_owned(), value)
    }));
    let initial_state = EvaluationState::default();
    interpret_script(&mut evaluator, script, env, Vec::new(), initial_state);
    if let Some(denial) = evaluator.denial {
        return Err(denial);
    }
    for deferred in std::mem::take(&mut evaluator.deferred_denials).into_values() {
        if evaluator.can_read_lane_work(&deferred)? {
            return Err(deferred.denial);
        }
    }
    Ok(evaluator.classification)
}

impl ActionHandler for Evaluator<'_> {
    type State = EvaluationState;

    fn handle_action(
        &mut self,
        state: &EvaluationState,
        action: &Action,
        source: &str,
    ) -> Outcome<EvaluationState> {
        self.classification.record_action(action, source);
        if self.denial.is_none() {
            match self.evaluate_action(state.clone(), action, source) {
                Ok(outcome) => return outcome,
                Err(denial) => self.denial = Some(denial),
            }
        }
        Outcome::unreachable()
    }

    fn enter_directory(&mut self, directory: &Path) -> bool {
        self.inputs.visited_directories.insert(directory.to_owned());
        directory.is_dir()
    }

    fn enter_unknown_directory(&mut self) {
        self.inputs.may_read_any_lane = true;
    }

    fn observe_command(&mut self, directory: Option<&Path>, args: &[Word]) {
        self.inputs.record_command(directory, args);
    }
}

impl Evaluator<'_> {
    fn evaluate_action(
        &mut self,
        mut state: EvaluationState,
        action: &Action,
        source: &str,
    ) -> Evaluation {
        let excerpt = format!("`{:.80}`", text::collapse_whitespace(source));
        match action {
            Action::Git(call) => return self.evaluate_git_call(state, call, &excerpt),
            Action::Twogate { args, .. } => {
                let is_among = |names: &[&str]| {
                    find_subcommand(args).is_some_and(|name| names.contains(&name))
                };
                self.inputs.may_read_any_lane |= !is_among(&STATUS_SUBCOMMANDS);
                if !is_among(&SAFE_SUBCOMMANDS) {
                    state.record_program(&excerpt);
                }
            }
            Action::Write(path) => state.record_write(path, &excerpt),
            Action::Unanalyzable if mentions_publishing(source) => {
                // Text that cannot be parsed has no commands for the interpreter to report.
                self.inputs.record_command(None, &[]);
                self.defer_unanalyzable(&format!("what {excerpt} runs"))?;
            }
            Action::ReleaseProgram => {
                self.inputs.may_commit = true;
                self.defer_in_all_repos(|policy| policy.deny_release_program(&excerpt))?;
                state.mark_all_states_unknown(&excerpt);
            }
            Action::Program | Action::Unanalyzable => state.record_program(&excerpt),
        }
        Ok(Outcome::either(state))
    }

    fn evaluate_git_call(
        &mut self,
        mut state: EvaluationState,
        call: &GitCall,
        excerpt: &str,
    ) -> Evaluation {
        let invocation = GitInvocation::parse(call);
        self.inputs.record_git_call(call, &invocation);
        let directory = invocation.directory.as_deref();
        let is_in_new_repo = invocation.repo_env.is_empty()
            && directory.is_some_and(|directory| state.new_repos.contains(directory));
        if is_in_new_repo || matches!(invocation.operation, GitOperation::NoEffect) {
            return Ok(Outcome::either(state));
        }
        let mut discovered = None;
        if let Some(directory) = directory {
            self.inputs.visited_directories.insert(directory.to_owned());
            discovered = self.discover_repo(directory, &invocation.repo_env)?;
        }
        let repo = discovered.as_ref().map(|discovered| &discovered.repo);
        match (&invocation.operation, repo) {
            (GitOperation::Init(operand), _) => {
                state.new_repos.extend(find_new_repo(&invocation, operand));
                return Ok(Outcome::success(state));
            }
            (GitOperation::PossibleAlias(name), _) => {
                if let Some(alias) = self.find_alias(&invocation, repo, name)? {
                    let index = invocation.subcommand_index;
                    return self.evaluate_alias(state, call, index, &alias, repo, excerpt);
                }
            }
            (GitOperation::PrintToplevel, Some(repo)) => {
                let stdout = repo.root().to_str().map(str::to_owned);
                return Ok(Outcome::success(state).with_stdout(stdout));
            }
            _ => {}
        }
        if let Some(DiscoveredRepo { repo, policy }) = &discovered {
            return match (policy, directory) {
                (Some(policy), Some(directory)) => {
                    self.evaluate_in_repo(state, &invocation, repo, policy, directory, excerpt)
                }
                _ => Ok(Outcome::either(state)),
            };
        }
        // No earlier action can have created a repository in `directory`, so git only fails.
        if directory.is_some() && state == EvaluationState::default() {
            return Ok(Outcome::either(state));
        }
        if invocation.operation.may_publish() {
            let description = format!("which repository {excerpt} acts on");
            self.defer_in_all_repos(|policy| policy.deny_unanalyzable(&description))?;
        } else if !matches!(
            invocation.operation,
            GitOperation::PrintToplevel | GitOperation::PrintBranch
        ) {
            state.mark_all_states_unknown(excerpt);
        }
        Ok(Outcome::either(state))
    }

    fn find_alias(
        &mut self,
        invocation: &GitInvocation,
        repo: Option<&Repo>,
        name: &str,
    ) -> Result<Option<String>> {
        if let Some(alias) = invocation.aliases.get(&name.to_lowercase()) {
            return Ok(Some(alias.clone()));
        }
        if let Some(repo) = repo {
            return Ok(repo.find_alias(name));
        }
        // The user's global aliases apply even where the repository is unknown.
        let initial_repo = self.discover_repo(&self.context.cwd, &RepoEnv::new())?;
        Ok(initial_repo.and_then(|discovered| discovered.repo.find_alias(name)))
    }

    fn evaluate_alias(
        &mut self,
        state: EvaluationState,
        call: &GitCall,
        subcommand_index: usize,
        alias: &str,
        repo: Option<&Repo>,
        excerpt: &str,
    ) -> Evaluation {
        if self.alias_depth > MAX_ALIAS_DEPTH {
            self.defer_unanalyzable(&format!("the nested aliases of {excerpt}"))?;
            return Ok(Outcome::either(state));
        }
        self.alias_depth += 1;
        let mut call = call.clone();
        let evaluation = if let Some(script) = alias.strip_prefix('!') {
            // Git runs a shell alias at the root of the worktree.
            let root = repo.and_then(|repo| repo.root().to_str());
            call.env.insert("PWD".to_owned(), root.map(str::to_owned));
            let args = call.args.split_off(subcommand_index + 1);
            let mut script = script.to_owned();
            if !args.is_empty() {
                script.push_str(" \"$@\"");
            }
            Ok(interpret_script(self, &script, call.env, args, state))
        } else {
            let expansion = shlex::split(alias).unwrap_or_default();
            call.args.splice(
                subcommand_index..=subcommand_index,
                expansion.into_iter().map(Some),
            );
            self.evaluate_git_call(state, &call, excerpt)
        };
        self.alias_depth -= 1;
        evaluation
    }

    fn evaluate_in_repo(
        &mut self,
        mut state: EvaluationState,
        invocation: &GitInvocation,
        repo: &Repo,
        policy: &Rc<PublicationPolicy>,
        directory: &Path,
        excerpt: &str,
    ) -> Evaluation {
        let operation = &invocation.operation;
        let worktree = match state.worktrees.get(repo.git_dir()) {
            Some(worktree) => worktree.clone(),
            None => SimulatedWorktree::load(repo)?,
        };
        match find_unknown_effect(&state, invocation, repo, policy, &worktree, excerpt) {
            Some(UnknownEffect::EarlierAction(earlier)) if operation.may_publish() => {
                self.defer_denial(
                    repo,
                    policy,
                    policy.deny_compound_command(&earlier, excerpt),
                );
                return Ok(build_unknown_outcome(state, repo, &earlier));
            }
            Some(UnknownEffect::Unanalyzable(description)) if operation.may_publish() => {
                self.defer_denial(repo, policy, policy.deny_unanalyzable(&description));
                return Ok(build_unknown_outcome(state, repo, excerpt));
            }
            // The branch is the current one or one that the command names, and each is an input.
            Some(UnknownEffect::EarlierAction(earlier))
                if matches!(operation, GitOperation::PrintBranch) =>
            {
                state.mark_all_states_unknown(&earlier);
                return Ok(Outcome::either(state).with_stdout(Some("HEAD".to_owned())));
            }
            Some(UnknownEffect::EarlierAction(earlier)) => {
                return Ok(build_unknown_outcome(state, repo, &earlier));
            }
            Some(UnknownEffect::Unanalyzable(_)) => {
                return Ok(build_unknown_outcome(state, repo, excerpt));
            }
            None => {}
        }
        let stdout = match operation {
            GitOperation::PrintBranch => worktree.head.branch.clone(),
            _ => None,
        };
        // The paths of `StageComputed` are between none and all, so both bounds are evaluated.
        let mut lower_bound = None;
        if matches!(operation, GitOperation::StageComputed) {
            let mut unstaged = worktree.clone();
            unstaged.is_index_approximate = true;
            let state = lower_bound.insert(state.clone());
            state.worktrees.insert(repo.git_dir().to_owned(), unstaged);
        }
        let is_index_approximate = worktree.is_index_approximate;
        let refs = state.refs.get(repo.common_dir()).cloned();
        let refs = refs.unwrap_or_default();
        let scratch_directory = self.get_scratch_directory()?;
        let mut simulation = SimulatedRepo::new(repo, scratch_directory, directory, worktree, refs);
        let exit = simulate_operation(&mut simulation, policy, operation)?;

        let previous_state = state.clone();
        let git_dir = repo.git_dir().to_owned();
        let common_dir = repo.common_dir().to_owned();
        state.worktrees.insert(git_dir, simulation.worktree);
        state.refs.insert(common_dir, simulation.refs);
        let is_commit = matches!(operation, GitOperation::Commit(_));
        // No lane is checked out here, but the commit's tree is unknown.
        if is_commit
            && let Some(edit) = previous_state.find_earlier_edit(repo, operation.reads_worktree())
        {
            self.defer_denial(repo, policy, policy.deny_compound_command(edit, excerpt));
            return Ok(build_unknown_outcome(state, repo, edit));
        }
        if is_commit && is_index_approximate {
            return Ok(build_unknown_outcome(state, repo, excerpt));
        }
        if let Some(lower_bound) = lower_bound {
            let mut outcome = Outcome::either(lower_bound);
            outcome.success_states.push(state);
            return Ok(outcome);
        }
        Ok(match exit {
            PredictedExit::Unknown => build_unknown_outcome(state, repo, excerpt),
            PredictedExit::Success => Outcome::success(state).with_stdout(stdout),
            PredictedExit::PossibleFailure => Outcome {
                failure_states: vec![previous_state],
                ..Outcome::success(state)
            },
            PredictedExit::Failure if is_commit => Outcome::failure(previous_state),
            PredictedExit::Failure => Outcome::failure(state),
        })
    }

    fn get_scratch_directory(&mut self) -> Result<&Path> {
        let directory = match self.scratch_directory.take() {
            Some(directory) => directory,
            None => temp_dir::create(self.context)?,
        };
        Ok(self.scratch_directory.insert(directory).path())
    }

    fn discover_repo(
        &mut self,
        directory: &Path,
        repo_env: &RepoEnv,
    ) -> Result<Option<DiscoveredRepo>> {
        let key = (directory.to_owned(), repo_env.clone());
        if let Some(cached) = self.repo_cache.get(&key) {
            return Ok(cached.clone());
        }
        let mut discovered = None;
        if let Some(repo) = Repo::discover_with_env(self.context, directory, repo_env)? {
            let repo = repo.with_query_cache();
            let policy = PublicationPolicy::load(self.context, &repo)?.map(Rc::new);
            discovered = Some(DiscoveredRepo { repo, policy });
        }
        self.repo_cache.insert(key, discovered.clone());
        Ok(discovered)
    }

    fn defer_denial(&mut self, repo: &Repo, policy: &Rc<PublicationPolicy>, denial: Denial) {
        self.deferred_denials
            .entry(repo.common_dir().to_owned())
            .or_insert_with(|| DeferredDenial {
                repo: repo.clone(),
                policy: Rc::clone(policy),
                denial,
            });
    }

    /// Defers a denial in the repository of each visited directory in which a lane has written.
    fn defer_in_all_repos(
        &mut self,
        build_denial: impl Fn(&PublicationPolicy) -> Denial,
    ) -> Result<()> {
        for directory in self.inputs.visited_directories.clone() {
            if let Some(discovered) = self.discover_repo(&directory, &RepoEnv::new())?
                && let Some(policy) = discovered.policy
            {
                self.defer_denial(&discovered.repo, &policy, build_denial(&policy));
            }
        }
        Ok(())
    }

    /// `description` names a part of the command that may run any git command.
    fn defer_unanalyzable(&mut self, description: &str) -> Result<()> {
        self.inputs.record_unanalyzable();
        self.defer_in_all_repos(|policy| policy.deny_unanalyzable(description))
    }

    fn can_read_lane_work(&mut self, deferred: &DeferredDenial) -> Result<bool> {
        let DeferredDenial { repo, policy, .. } = deferred;
        if self.inputs.can_read_lane_files(repo, policy)? {
            return Ok(true);
        }
        let mut worktrees = BTreeMap::new();
        for directory in self.inputs.list_working_directories() {
            if let Some(discovered) = self.discover_repo(&directory, &RepoEnv::new())?
                && discovered.repo.common_dir() == repo.common_dir()
            {
                worktrees.insert(discovered.repo.git_dir().to_owned(), discovered.repo);
            }
        }
        let scratch_directory = self.get_scratch_directory()?.to_owned();
        for worktree in worktrees.values() {
            if self
                .inputs
                .can_read_lane_commit(worktree, policy, &scratch_directory)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Returns the directory of `git init OPERAND`, unless it is unknown or already a repository.
fn find_new_repo(invocation: &GitInvocation, operand: &str) -> Option<PathBuf> {
    if !invocation.repo_env.is_empty() {
        return None;
    }
    let directory = invocation.directory.as_ref()?.join(operand);
    let is_repo = directory.join(".git").exists() || directory.join("HEAD").exists();
    (!is_repo).then_some(directory)
}
