//! Gets each provider's review of a subject: from the cache, or by asking the shards that need it.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::cache::{CacheEntry, Disclosure, KeyInputs, ResponseCache, ReviewKeys};
use super::calls::{ShardCaller, ShardOutcome, lock_mutex, report_replay};
use super::combine::{ProviderReview, combine_outcomes};
use super::input::DiffInput;
use super::material::DiffMaterial;
use super::profile::{ReviewProfile, parse_response};
use super::prompt::{ReviewPrompt, join_paragraphs};
use super::round::{Round, RoundInput};
use super::thread::{CtimeDigest, ProviderState, ScopeState, ScopeStore, ThreadScope};
use crate::config::{Settings, Verifier};
use crate::containment::DenyRules;
use crate::git::{Repo, find_checkout_source};
use crate::model::{CallRecord, ContentHash, Failure, FailureKind, LaneName, Provider, TreeId};
use crate::provider::{self, CallOptions, Capability, ReviewerThread};
use crate::router::schema::derive_response_schema;
use crate::router::{self, DispatchRequest};
use crate::sys::process::map_in_parallel;
use crate::{Context, Result};

pub(crate) struct ReviewRequest<'a> {
    pub repo: &'a Repo,
    pub settings: Settings,
    pub verifier: Verifier,
    pub providers: &'a [Provider],
    pub prompt: ReviewPrompt,
    /// The base and the tree of the diff. `None` for a plan.
    pub trees: Option<[TreeId; 2]>,
    /// The lane that a hint names.
    pub lane: Option<&'a LaneName>,
    /// `None` stores no thread.
    pub thread_scope: Option<ThreadScope>,
    /// A change of this value starts new threads.
    pub thread_version: Value,
    /// A change of this value invalidates the cached responses, but not the threads.
    pub round: Value,
    /// Whether an earlier response or thread may be reused.
    pub use_cache: bool,
    /// What messages call the subject, such as `plan`.
    pub subject_name: &'a str,
    /// The hint of a response that is discarded.
    pub retry_hint: String,
}

/// What the engine needs from its caller. A review that is entirely cached calls no method.
pub(crate) trait ReviewHost {
    /// Called before the first call, once the secret files and the denied paths have been listed.
    fn notify_containment_built(&mut self) {}

    /// Receives the calls that were made, each with its own usage.
    fn record_calls(&mut self, calls: Vec<CallRecord>) -> Result<()>;

    /// Whether the subject changed during the review. It is called once, after the last response.
    fn is_subject_stale(&mut self, has_unquoted_file_changed: bool) -> Result<bool>;
}

/// A review that has passed every check which needs no model.
pub(crate) struct PreparedReview<'a, P> {
    request: ReviewRequest<'a>,
    schema: Value,
    cached: BTreeMap<Provider, CacheEntry>,
    uncached: BTreeMap<Provider, ReviewKeys>,
    /// `None` for a plan, or if no provider is uncached.
    diff: Option<DiffInput>,
    pub disclosure: Disclosure,
    profile: PhantomData<fn() -> P>,
}

/// Fails if one of `providers` is not installed, or cannot review.
pub(crate) fn check_reviewers(context: &Context, providers: &[Provider]) -> Result<()> {
    providers
        .iter()
        .try_for_each(|&provider| provider::check_capability(context, provider, Capability::Verify))
}

impl ReviewRequest<'_> {
    fn to_dispatch<'a>(&'a self, schema: &'a Value) -> DispatchRequest<'a> {
        let is_resumable = self.thread_scope.is_some() && self.trees.is_some();
        DispatchRequest {
            root: self.repo.root(),
            verifier: &self.verifier,
            providers: self.providers,
            prompt: "",
            schema,
            settings: &self.settings,
            thread: if is_resumable {
                ReviewerThread::Keep
            } else {
                ReviewerThread::Discard
            },
        }
    }

    /// Returns what decides how a reviewer judges, and what it can read.
    fn describe_policy(&self, context: &Context, schema: &Value) -> Result<Value> {
        // A private checkout has the rules of its source, so both share their cached reviews.
        let root = self.repo.root();
        let root = find_checkout_source(root).unwrap_or_else(|| root.to_owned());
        let deny_rules =
            DenyRules::load(context, &root, self.settings.claude_settings_json.clone())?;
        // The worktrees of a repository share the cache.
        let deny_rules = deny_rules
            .format_for_claude()
            .join("\n")
            .replace(&*root.to_string_lossy(), "/ROOT");
        Ok(json!([
            self.verifier,
            self.verifier.build_system_prompt(),
            self.prompt.instructions,
            schema,
            deny_rules,
            format!("{:?}", self.settings.review_sandbox),
            self.settings.net,
        ]))
    }
}

impl<'a, P: ReviewProfile> PreparedReview<'a, P> {
    /// Looks in the cache first, so that a cached review starts no provider and builds no patch.
    pub fn new(context: &Context, request: ReviewRequest<'a>) -> Result<Self> {
        let mut review = Self::load(context, request)?;
        if review.uncached.is_empty() {
            return Ok(review);
        }
        let request = &mut review.request;
        let providers: Vec<_> = review.uncached.keys().copied().collect();
        check_reviewers(context, &providers)?;
        if let Some([base, tree]) = &request.trees {
            let max_bytes = request.settings.max_review_bytes;
            let diff = DiffInput::build(request.repo, base, tree, max_bytes, request.lane)?;
            review.disclosure = Disclosure {
                unquoted: diff.list_unquoted(),
                redaction_warning: diff.describe_redactions(request.repo)?,
                instruction_warnings: diff.prepare_verifier(request.repo, &mut request.verifier)?,
            };
            // The base and the tree determine the instructions for the changed paths, so the
            // request key covers them. A thread outlives the tree.
            let system_prompt = request.verifier.build_system_prompt();
            for keys in review.uncached.values_mut() {
                keys.thread = ContentHash::compute(format!("{} {system_prompt}", keys.thread));
            }
            review.diff = Some(diff);
        }
        let dispatch = DispatchRequest {
            providers: &providers,
            prompt: &join_paragraphs(&request.prompt.list_paragraphs()),
            ..request.to_dispatch(&review.schema)
        };
        router::validate_request(context, &dispatch)?;
        Ok(review)
    }

    /// Returns `None` unless the review of every provider is cached. It reads no file of the
    /// reviewed tree, so `request.repo` need not have that tree checked out.
    pub fn find_cached(context: &Context, request: ReviewRequest<'a>) -> Result<Option<Self>> {
        let review = Self::load(context, request)?;
        Ok(review.uncached.is_empty().then_some(review))
    }

    fn load(context: &Context, request: ReviewRequest<'a>) -> Result<Self> {
        let mut review = Self {
            request,
            schema: derive_response_schema::<P>(),
            cached: BTreeMap::new(),
            uncached: BTreeMap::new(),
            diff: None,
            disclosure: Disclosure::default(),
            profile: PhantomData,
        };
        review.load_cached(context)?;
        Ok(review)
    }

    fn load_cached(&mut self, context: &Context) -> Result<()> {
        let request = &self.request;
        let policy = request.describe_policy(context, &self.schema)?;
        let prompt = json!(request.prompt);
        let cache = ResponseCache::new(request.repo);
        for &provider in request.providers {
            let model = provider::identify_review_model(
                context,
                provider,
                &request.verifier,
                &request.settings,
            )?;
            let inputs = KeyInputs {
                base: request.trees.as_ref().map(|[base, _]| base),
                tree: request.trees.as_ref().map(|[_, tree]| tree),
                policy: &policy,
                provider,
                model: &model,
                thread_version: &request.thread_version,
                prompt: &prompt,
                round: &request.round,
            };
            let keys = inputs.compute_keys();
            match cache.load(&keys.request)? {
                Some(entry) if request.use_cache && is_entry_valid::<P>(&entry) => {
                    self.disclosure = entry.disclosure.clone();
                    self.cached.insert(provider, entry);
                }
                _ => {
                    self.uncached.insert(provider, keys);
                }
            }
        }
        Ok(())
    }

    /// Returns a review for each provider, in the order of `Provider`. `seq` is returned with the
    /// calls of an interrupted review by [`super::list_interrupted_calls`].
    pub fn run(
        &self,
        context: &Context,
        options: &CallOptions,
        seq: usize,
        host: &mut impl ReviewHost,
    ) -> Result<Vec<ProviderReview<P>>> {
        let mut reviews = Vec::new();
        for (&provider, entry) in &self.cached {
            report_replay(context, provider);
            let outcomes = entry.responses.iter().map(|response| ShardOutcome {
                response: Some(response.clone()),
                failure: None,
                is_complete: true,
            });
            reviews.push(combine_outcomes(provider, &outcomes.collect::<Vec<_>>()));
        }
        if !self.uncached.is_empty() {
            self.run_uncached(context, options, seq, host, &mut reviews)?;
        }
        reviews.sort_by_key(|review| review.provider);
        Ok(reviews)
    }

    fn run_uncached(
        &self,
        context: &Context,
        options: &CallOptions,
        seq: usize,
        host: &mut impl ReviewHost,
        reviews: &mut Vec<ProviderReview<P>>,
    ) -> Result<()> {
        let ReviewRequest { repo, settings, .. } = &self.request;
        let scope = self.get_scope();
        let store = ScopeStore::new(repo, &scope);
        let _lock = store.acquire_lock(context, settings.lock_timeout)?;
        let dispatch = self.request.to_dispatch(&self.schema);
        let containment = dispatch.build_containment(context)?;
        host.notify_containment_built();
        let trees = self.request.trees.as_ref();
        let material = self.diff.as_ref().zip(trees).map(|(diff, trees)| {
            let redactor = &containment.redactor;
            DiffMaterial::new(
                repo,
                trees.each_ref(),
                diff,
                redactor,
                settings.max_review_bytes,
            )
        });
        let input = RoundInput {
            prompt: &self.request.prompt,
            tree: trees.map(|[_, tree]| tree),
            material: material.as_ref(),
            shard_bytes: settings.review_shard_bytes,
            ctimes: self.read_ctimes(),
        };
        let mut state = self.load_state(&store, scope)?;
        let mut rounds = Vec::new();
        for (&provider, keys) in &self.uncached {
            rounds.push(self.plan_round(&input, &mut state, provider, keys)?);
        }
        let caller = ShardCaller {
            context,
            request: dispatch,
            containment: &containment,
            options,
            seq,
            retry_hint: &self.request.retry_hint,
            store: &store,
            state: Mutex::new(state),
            calls: Mutex::default(),
        };
        let outcomes = map_in_parallel(&rounds, |round| caller.run_round::<P>(round));
        let outcomes: Vec<_> = outcomes.into_iter().collect::<Result<_>>()?;
        let mut calls = std::mem::take(&mut *lock_mutex(&caller.calls));
        calls.sort_by_key(|call| call.provider);
        host.record_calls(calls)?;
        let is_stale = host.is_subject_stale(self.read_ctimes() != input.ctimes)?;
        let mut state = lock_mutex(&caller.state);
        for (round, outcomes) in std::iter::zip(&rounds, outcomes) {
            let review = combine_outcomes(round.provider, &outcomes);
            if is_stale {
                state.discard_shards(round.provider, |_, shard| {
                    shard.input.unverified_ctimes.is_some()
                });
            } else {
                self.store_review(&mut state, round, &review, outcomes)?;
            }
            reviews.push(review);
        }
        if is_stale {
            for review in reviews {
                self.discard_stale(review);
            }
        }
        store.clean_up(context, &mut state)
    }

    fn get_scope(&self) -> ThreadScope {
        let request = &self.request;
        request.thread_scope.clone().unwrap_or_else(|| {
            let subject = json!([request.trees, request.prompt, request.round]);
            ThreadScope::Request(ContentHash::compute(subject.to_string()))
        })
    }

    fn load_state(&self, store: &ScopeStore, scope: ThreadScope) -> Result<ScopeState> {
        let mut state = ScopeState::load(&store.directory)?;
        store.recover_calls(&mut state, Some(&self.schema))?;
        if state.scope.is_none() && matches!(scope, ThreadScope::Branch(_)) {
            state.branch = self.request.repo.read_head()?.branch;
        }
        state.scope = Some(scope);
        Ok(state)
    }

    /// Removes from `state` what the round of `provider` cannot use, and plans that round.
    fn plan_round<'b>(
        &self,
        input: &'b RoundInput<'b>,
        state: &mut ScopeState,
        provider: Provider,
        keys: &'b ReviewKeys,
    ) -> Result<Round<'b>> {
        let stored = state.providers.get(&provider);
        let has_same_key = stored.is_some_and(|stored| stored.thread_key == keys.thread);
        let is_reusable = has_same_key && self.request.use_cache;
        state.discard_shards(provider, |_, shard| {
            // The reviewer of a killed command may have opened a file that was being replaced.
            let ctimes = shard.input.unverified_ctimes.as_ref();
            !is_reusable
                || ctimes.is_some_and(|ctimes| {
                    ctimes.root == input.ctimes.root && *ctimes != input.ctimes
                })
        });
        if !has_same_key {
            state.providers.remove(&provider);
        }
        if !self.request.use_cache {
            ResponseCache::new(self.request.repo).remove(&keys.request)?;
        }
        let stored = state.providers.entry(provider).or_insert(ProviderState {
            thread_key: keys.thread.clone(),
            boundaries: Vec::new(),
            shards: BTreeMap::new(),
        });
        let round = Round::plan::<P>(input, provider, keys, &stored.boundaries, &stored.shards);
        stored.boundaries = round.list_boundaries(&[]);
        state.discard_shards(provider, |id, _| {
            round.tasks.iter().all(|task| task.shard.id != id)
        });
        Ok(round)
    }

    fn store_review(
        &self,
        state: &mut ScopeState,
        round: &Round,
        review: &ProviderReview<P>,
        outcomes: Vec<ShardOutcome>,
    ) -> Result<()> {
        let stored = state.providers.get_mut(&round.provider).into_iter();
        for shard in stored.flat_map(|stored| stored.shards.values_mut()) {
            shard.input.unverified_ctimes = None;
        }
        if review.failure.is_some()
            || !review.is_complete
            || self.disclosure.has_unfetched_content()
        {
            return Ok(());
        }
        let responses = outcomes.into_iter().filter_map(|outcome| outcome.response);
        let root = self.request.repo.root();
        let entry = CacheEntry {
            responses: responses
                .map(|response| response.strip_root(root))
                .collect(),
            disclosure: self.disclosure.clone(),
        };
        ResponseCache::new(self.request.repo).store(&round.keys.request, &entry)
    }

    fn discard_stale(&self, review: &mut ProviderReview<P>) {
        let Some(response) = &review.response else {
            return;
        };
        if response.is_approval(review.provider) || !P::IS_STALE_REJECTION_VALID {
            let detail = format!(
                "the {} changed during its review",
                self.request.subject_name
            );
            review.failure = Some(Failure {
                hint: self.request.retry_hint.clone(),
                ..provider::build_failure(review.provider, FailureKind::Unreviewed, &detail)
            });
        }
    }

    fn read_ctimes(&self) -> CtimeDigest {
        let repo = self.request.repo;
        let ctimes = self.diff.as_ref().map(|diff| diff.read_ctimes(repo));
        CtimeDigest {
            root: ContentHash::compute(repo.root().as_os_str().as_encoded_bytes()),
            ctimes: ContentHash::compute(json!(ctimes).to_string()),
        }
    }
}

fn is_entry_valid<P: ReviewProfile>(entry: &CacheEntry) -> bool {
    let mut responses = entry.responses.iter();
    !entry.responses.is_empty()
        && responses.all(|response| parse_response::<P>(&response.value).is_ok())
}
