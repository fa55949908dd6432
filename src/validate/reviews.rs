//! Has the providers review a change, and converts each response to a stage.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::stage::{Stage, ValidateResponse};
use crate::check::detect_modification;
use crate::config::{Settings, Source, Verifier};
use crate::git::Repo;
use crate::model::{CallRecord, Provider, Reviewer, TreeId, format_path_list};
use crate::provider::CallOptions;
use crate::review::{
    Disclosure, PreparedReview, ReviewHost, ReviewPrompt, ReviewRequest, Section, SectionKind,
    ThreadScope,
};
use crate::{Context, Progress, Result, Unquoted};

/// The change to review, and how.
pub(super) struct ReviewInput<'a> {
    /// The checkout that the reviewers read: the user's worktree, or a private checkout.
    pub repo: &'a Repo,
    pub base: &'a TreeId,
    pub tree: &'a TreeId,
    /// The purpose of the change, in its author's words. It may be empty.
    pub intent: &'a str,
    /// Which part of the change `tree` has, unless it has all of it.
    pub selection: Option<String>,
    pub settings: &'a Settings,
    pub providers: &'a [Provider],
    /// Whether a stored response may replace a call.
    pub use_cache: bool,
    /// The branch and target under which a reviewer's thread is resumed. `None` starts a new one.
    pub thread_scope: Option<String>,
    /// The limit for each call.
    pub timeout: Duration,
}

/// The result of [`run_reviews`].
#[derive(Default)]
pub(super) struct ReviewOutcome {
    /// One for each provider, Claude's first.
    pub stages: Vec<Stage>,
    /// The changed paths that no prompt quoted.
    pub unquoted: Vec<Unquoted>,
    /// Each was already reported as [`Progress::Warning`].
    pub warnings: Vec<String>,
    /// The provider, model and effort behind each response, cached or not.
    pub reviewers: Vec<Reviewer>,
    /// The calls that this run made.
    pub calls: Vec<CallRecord>,
    /// Whether every response came from the cache.
    pub is_cached: bool,
}

/// Reviews the diff from `input.base` to `input.tree`. A provider's failure is a failed stage.
///
/// It calls `on_containment_built` once it no longer needs the user's worktree to be unmodified.
pub(super) fn run_reviews(
    context: &Context,
    input: &ReviewInput,
    on_containment_built: &dyn Fn(),
) -> Result<ReviewOutcome> {
    let review = PreparedReview::new(context, build_request(input)?)?;
    collect_outcome(context, input, review, on_containment_built)
}

/// Returns `None` unless every review is cached. `input.repo` need not have `input.tree`.
pub(super) fn replay_reviews(
    context: &Context,
    input: &ReviewInput,
) -> Result<Option<ReviewOutcome>> {
    if !input.use_cache {
        return Ok(None);
    }
    PreparedReview::find_cached(context, build_request(input)?)?
        .map(|review| collect_outcome(context, input, review, &|| ()))
        .transpose()
}

fn build_request<'a>(input: &ReviewInput<'a>) -> Result<ReviewRequest<'a>> {
    let repo = input.repo;
    Ok(ReviewRequest {
        repo,
        settings: input.settings.clone(),
        verifier: Verifier::load(Source::Tree(repo, input.base))?,
        providers: input.providers,
        prompt: build_prompt(input.intent, input.selection.clone()),
        trees: Some([input.base.clone(), input.tree.clone()]),
        lane: None,
        thread_scope: input.thread_scope.clone().map(ThreadScope::Branch),
        thread_version: Value::Null,
        round: Value::Null,
        use_cache: input.use_cache,
        subject_name: "working tree",
        retry_hint: "run `twogate validate` again".to_owned(),
    })
}

fn collect_outcome(
    context: &Context,
    input: &ReviewInput,
    review: PreparedReview<ValidateResponse>,
    on_containment_built: &dyn Fn(),
) -> Result<ReviewOutcome> {
    let warnings = list_warnings(&review.disclosure);
    for warning in &warnings {
        context.report(Progress::Warning(warning.clone()));
    }
    let mut watcher = TreeWatcher {
        repo: input.repo,
        tree: input.tree,
        on_containment_built,
        calls: Vec::new(),
    };
    let reviews = review.run(context, &CallOptions::new(input.timeout), 0, &mut watcher)?;
    let has_failure = reviews.iter().any(|review| review.failure.is_some());
    Ok(ReviewOutcome {
        reviewers: reviews.iter().map(|it| it.reviewer.clone()).collect(),
        stages: reviews.into_iter().rev().map(Stage::from_review).collect(),
        unquoted: review.disclosure.unquoted,
        warnings,
        is_cached: watcher.calls.is_empty() && !has_failure,
        calls: watcher.calls,
    })
}

/// Returns a warning for each part of the diff that reviewers do not get in full.
fn list_warnings(disclosure: &Disclosure) -> Vec<String> {
    let mut warnings = Vec::from_iter(disclosure.redaction_warning.clone());
    let denied_paths = disclosure.list_denied();
    if !denied_paths.is_empty() {
        let paths = format_path_list(&denied_paths);
        warnings.push(format!("no model reviews {paths}, which a deny rule hides"));
    }
    warnings.extend(disclosure.instruction_warnings.clone());
    warnings
}

fn build_prompt(intent: &str, selection: Option<String>) -> ReviewPrompt {
    let mut sections = Vec::new();
    if !intent.is_empty() {
        sections.push(Section {
            kind: SectionKind::Intent,
            introduction: "The purpose, in the author's words. It is a claim to check:".to_owned(),
            label: "INTENT".to_owned(),
            content: intent.to_owned(),
        });
    }
    sections.extend(selection.map(|content| Section {
        kind: SectionKind::Context,
        introduction: "The scope of this review:".to_owned(),
        label: "SCOPE".to_owned(),
        content,
    }));
    ReviewPrompt {
        instructions: include_str!("prompt.md"),
        resume_instructions: include_str!("resume.md"),
        sections,
        open_findings: Vec::new(),
    }
}

struct TreeWatcher<'a> {
    repo: &'a Repo,
    tree: &'a TreeId,
    on_containment_built: &'a dyn Fn(),
    calls: Vec<CallRecord>,
}

impl ReviewHost for TreeWatcher<'_> {
    fn notify_containment_built(&mut self) {
        (self.on_containment_built)();
    }

    fn record_calls(&mut self, calls: Vec<CallRecord>) -> Result<()> {
        self.calls.extend(calls);
        Ok(())
    }

    fn is_subject_stale(&mut self, has_unquoted_file_changed: bool) -> Result<bool> {
        let modification = detect_modification(self.repo, &BTreeSet::new(), self.tree)?;
        Ok(modification.is_some() || has_unquoted_file_changed)
    }
}
