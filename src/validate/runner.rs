//! Runs the reviews and the checks concurrently.
//!
//! Checks need the worktree's ignored files, and may edit any file for a moment. So they run in the
//! worktree, and the reviewers read a private checkout that no check touches.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::Duration;

use super::locations::resolve_locations;
use super::reviews::{ReviewInput, ReviewOutcome, replay_reviews, run_reviews};
use super::selection::StageSelection;
use super::target::{Target, TargetKind};
use super::{Options, Stage, checks};
use crate::check::{ReviewedTree, detect_modification};
use crate::config::Settings;
use crate::containment::can_check_write_hidden_path;
use crate::git::{CheckoutContent, GITLINK_MODE, PrivateCheckout, Repo};
use crate::model::{Failure, FailureKind, Signal};
use crate::sys::process::run_in_parallel;
use crate::{Context, Progress, Result};

pub(super) struct StageRunner<'a> {
    pub repo: &'a Repo,
    pub options: &'a Options,
    pub settings: &'a Settings,
    pub target: &'a Target,
    pub selection: &'a StageSelection<'a>,
    /// The limit for each provider call.
    pub timeout: Duration,
}

#[derive(Default)]
struct CheckResults {
    stages: Vec<Stage>,
    is_tree_modified: bool,
}

impl StageRunner<'_> {
    /// Returns the reviews, and a stage for each check.
    pub fn run_stages(&self, context: &Context) -> Result<(ReviewOutcome, Vec<Stage>)> {
        let Self { repo, target, .. } = *self;
        if self.selection.providers.is_empty() {
            let checks = self.run_checks(context, false)?;
            return Ok((ReviewOutcome::default(), checks.stages));
        }
        let base_name = &target.fork.name;
        context.report(Progress::Phase(format!("reviewing against {base_name}")));
        if let Some(mut outcome) = replay_reviews(context, &self.build_review_input(None))? {
            resolve_locations(repo, target, &mut outcome.stages)?;
            return Ok((outcome, self.run_checks(context, false)?.stages));
        }
        let has_checks = !self.selection.checks.is_empty();
        let is_concurrent = has_checks && self.can_run_concurrently(context)?;
        let mut checkout = None;
        if is_concurrent || !target.is_in_worktree || target.reviewed_tree != target.tree {
            checkout = Some(create_checkout(repo, target)?);
        }
        let checkout = checkout.as_ref();
        let (mut outcome, checks) = if is_concurrent {
            self.run_concurrently(context, checkout)?
        } else {
            let outcome = self.run_reviews(context, checkout, &|| ())?;
            let is_tree_modified = has_checks && self.is_worktree_modified()?;
            (outcome, self.run_checks(context, is_tree_modified)?)
        };
        // If `checks.is_tree_modified`, a check's stage has already failed for the modification.
        if checkout.is_some()
            && target.kind == TargetKind::Worktree
            && !checks.is_tree_modified
            && self.is_worktree_modified()?
        {
            outcome.stages.iter_mut().for_each(discard_stale_pass);
        }
        Ok((outcome, checks.stages))
    }

    /// Whether the checks can run during the reviews.
    fn can_run_concurrently(&self, context: &Context) -> Result<bool> {
        // Only the worktree has a submodule's files.
        let mut versions = self.target.change.0.values().flat_map(|delta| &delta.new);
        Ok(versions.all(|version| version.mode != GITLINK_MODE)
            && !can_check_write_hidden_path(context, self.repo.root(), self.settings)?)
    }

    fn run_concurrently(
        &self,
        context: &Context,
        checkout: Option<&PrivateCheckout>,
    ) -> Result<(ReviewOutcome, CheckResults)> {
        let mut check_context = context.clone();
        check_context.cancellation = context.cancellation.create_child();
        let check_context = &check_context;
        // The checks wait until the reviewers' sandbox is defined. It would otherwise mask a check's
        // temporary key file, and fail to start once that file is deleted.
        let (sender, receiver) = mpsc::channel();
        let (checks, outcome) = run_in_parallel(
            move || {
                // It also returns when the review has ended, and has dropped `sender`.
                let _ = receiver.recv();
                check_context.cancellation.check()?;
                self.run_checks(check_context, false)
            },
            move || {
                let start_checks = || sender.send(()).expect("the checks wait for this message");
                self.run_reviews(context, checkout, &start_checks)
                    .inspect_err(|_| check_context.cancellation.request(Signal::Terminate))
            },
        );
        Ok((outcome?, checks?))
    }

    fn run_reviews(
        &self,
        context: &Context,
        checkout: Option<&PrivateCheckout>,
        on_containment_built: &dyn Fn(),
    ) -> Result<ReviewOutcome> {
        let input = self.build_review_input(checkout);
        let mut outcome = run_reviews(context, &input, on_containment_built)?;
        resolve_locations(input.repo, self.target, &mut outcome.stages)?;
        Ok(outcome)
    }

    /// Without `checkout`, the reviewers read the worktree.
    fn build_review_input<'a>(&'a self, checkout: Option<&'a PrivateCheckout>) -> ReviewInput<'a> {
        let repo = checkout.map_or(self.repo, |checkout| &checkout.repo);
        // A thread is of use only if a later run can have the same working directory.
        let is_resumable = checkout.is_none_or(PrivateCheckout::has_stable_root);
        let thread_scope = serde_json::json!([
            self.target.head.branch,
            self.target.name,
            self.options.pathspecs,
            repo.root().to_string_lossy(),
        ]);
        ReviewInput {
            repo,
            base: &self.target.fork.base.tree,
            tree: &self.target.reviewed_tree,
            intent: &self.target.intent,
            selection: self.target.describe_selection(self.options),
            settings: self.settings,
            providers: &self.selection.providers,
            use_cache: !self.options.no_cache,
            thread_scope: is_resumable.then(|| thread_scope.to_string()),
            timeout: self.timeout,
        }
    }

    /// Runs the checks in order, until the worktree is modified.
    fn run_checks(&self, context: &Context, is_tree_modified: bool) -> Result<CheckResults> {
        let reviewed = ReviewedTree {
            base: &self.target.fork.base.tree,
            tree: &self.target.tree,
            excluded: &self.target.excluded_paths,
        };
        let mut results = CheckResults {
            is_tree_modified,
            ..CheckResults::default()
        };
        for check in &self.selection.checks {
            let stage = if results.is_tree_modified {
                checks::build_skipped_stage(check)
            } else {
                let is_modified = &mut results.is_tree_modified;
                checks::run_check(
                    context,
                    self.repo,
                    self.settings,
                    check,
                    reviewed,
                    is_modified,
                )?
            };
            results.stages.push(stage);
        }
        Ok(results)
    }

    fn is_worktree_modified(&self) -> Result<bool> {
        Ok(detect_modification(self.repo, &BTreeSet::new(), &self.target.tree)?.is_some())
    }
}

fn create_checkout(repo: &Repo, target: &Target) -> Result<PrivateCheckout> {
    let index_tree = match target.kind {
        TargetKind::Worktree => repo.write_staged_tree(None)?,
        TargetKind::Staged | TargetKind::Revision => Some(target.tree.clone()),
    };
    let content = CheckoutContent {
        head: target.head.commit.as_ref(),
        index_tree: index_tree.as_ref().unwrap_or(&target.head.tree),
        tree: &target.tree,
        change: &target.change,
    };
    PrivateCheckout::create(repo, &content)
}

/// Fails a review that passed content which the worktree no longer has.
fn discard_stale_pass(stage: &mut Stage) {
    if let Some(provider) = stage.provider
        && stage.pass
    {
        let failure = Failure {
            provider,
            kind: FailureKind::Unreviewed,
            detail: "the working tree changed during its review".to_owned(),
            hint: "run `twogate validate` again".to_owned(),
        };
        stage.pass = false;
        stage.detail = failure.to_string();
        stage.failure = Some(failure);
    }
}
