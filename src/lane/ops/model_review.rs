//! Runs the review engine on a lane's subject, and journals its calls.

use serde_json::json;

use crate::config::{self, Settings};
use crate::git::Repo;
use crate::lane::context::LaneContext;
use crate::lane::locks::Locks;
use crate::lane::observe::LaneView;
use crate::lane::options::Options;
use crate::lane::scan::WorktreeCache;
use crate::lane::session::LaneSession;
use crate::lane::{instructions, job, prompt, secrets};
use crate::model::{
    CallRecord, Change, Event, LaneName, Phase, ProcessTag, Provider, ReviewResponse, Reviewer,
    Subject,
};
use crate::provider::CallOptions;
use crate::review::{self, PreparedReview, ReviewHost, ReviewRequest, ThreadScope};
use crate::store::LaneRecord;
use crate::{Error, Result, Unquoted};

/// A review that has passed every check which needs no model.
pub(super) struct LaneReview<'a, L> {
    session: &'a LaneSession<'a, L>,
    pub subject: Subject,
    prepared: PreparedReview<'a, ReviewResponse>,
}

pub(super) struct ReviewOutcome {
    pub responses: Vec<(Reviewer, ReviewResponse)>,
    /// Whether every reviewer read every changed path.
    pub is_complete: bool,
    /// The lane after the review.
    pub view: LaneView,
}

impl<'a, L: Locks> LaneReview<'a, L> {
    pub fn prepare(
        session: &'a LaneSession<'a, L>,
        subject: Subject,
        settings: Settings,
        providers: &'a [Provider],
    ) -> Result<Self> {
        let lanes = session.lanes;
        let name = session.name();
        let mut verifier = session.load_verifier()?;
        warn_if_config_modified(lanes, session)?;
        let diff = match (&subject, session.work()) {
            (Subject::Diff(key), Some(work)) => Some((key, work)),
            _ => None,
        };
        if diff.is_none() {
            for warning in instructions::load_for_plan_review(session, &mut verifier)? {
                lanes.warn(warning);
            }
        }
        let request = ReviewRequest {
            repo: &session.repo,
            settings,
            verifier,
            providers,
            prompt: match diff {
                Some((key, work)) => prompt::build_diff_review_prompt(session, work, key)?,
                None => prompt::build_plan_review_prompt(session)?,
            },
            trees: diff.map(|(key, _)| [key.base.clone(), key.tree.clone()]),
            lane: Some(name),
            // A review that runs concurrently with a writer shares nothing with a gate.
            thread_scope: L::HOLDS_LANE.then(|| ThreadScope::Lane(name.clone())),
            thread_version: json!(diff.map(|(key, _)| &key.plan)),
            round: json!([
                name,
                subject,
                L::HOLDS_LANE,
                find_round_start(&session.record)
            ]),
            use_cache: true,
            subject_name: subject.gate().subject_name(),
            retry_hint: format!(
                "ask again with `twogate gate {name}`, or judge it yourself: `twogate status {name}`"
            ),
        };
        let prepared = PreparedReview::new(&lanes.context, request)?;
        if let Some((_, work)) = diff {
            secrets::disclose_secrets(lanes, session, work, &prepared.disclosure)?;
        }
        for warning in &prepared.disclosure.instruction_warnings {
            lanes.warn(warning.clone());
        }
        Ok(Self {
            session,
            subject,
            prepared,
        })
    }

    pub fn list_unquoted(&self) -> Vec<Unquoted> {
        self.prepared.disclosure.unquoted.clone()
    }

    /// Returns the change under review, which is empty for a plan.
    pub fn load_change(&self) -> Result<Change> {
        match &self.subject {
            Subject::Diff(key) => self.session.repo.diff_trees(&key.base, &key.tree),
            Subject::Plan(_) => Ok(Change::default()),
        }
    }

    /// Records `start`, and calls the reviewers. It fails unless each gives a usable response.
    pub fn run(
        &self,
        start: Event,
        tag: Option<&ProcessTag>,
        options: &Options,
    ) -> Result<ReviewOutcome> {
        let session = self.session;
        let lanes = session.lanes;
        lanes.context.cancellation.check()?;
        lanes.report_phase(format!(
            "{}: reviewing the {}, round {}",
            session.name(),
            self.subject.gate().subject_name(),
            session.lane().usage.round_count + 1
        ));
        job::discard_job_output(lanes, session.name())?;
        let unquoted = self.list_unquoted();
        if !unquoted.is_empty() {
            let paths = Unquoted::format_list(&unquoted);
            lanes.warn(format!(
                "listed for the reviewer to open, and not quoted: {paths}"
            ));
        }
        let is_gate = matches!(start, Event::GateStarted { .. });
        let record = lanes.store.append(session.name(), |record| {
            let mut events = if L::HOLDS_LANE {
                list_unrecorded_calls(&session.repo, record, session.name())?
            } else {
                Vec::new()
            };
            events.push(start);
            Ok(events)
        })?;
        let transcript = record.create_transcript_prefix()?;
        let mut call_options = CallOptions::new(options.timeout.unwrap_or(config::READ_TIMEOUT));
        call_options.transcript = Some(&transcript);
        if let Some(tag) = tag {
            call_options.process.tag = tag.clone();
        }
        let phase = if is_gate { Phase::Gate } else { Phase::Review };
        let mut host = LaneHost {
            review: self,
            phase,
            view: None,
        };
        let seq = record.entries.len();
        let reviews = self
            .prepared
            .run(&lanes.context, &call_options, seq, &mut host)?;
        let mut outcome = ReviewOutcome {
            responses: Vec::new(),
            is_complete: reviews.iter().all(|review| review.is_complete),
            view: match host.view {
                Some(view) => view,
                None => session.observe(&WorktreeCache::default())?,
            },
        };
        let mut failures = Vec::new();
        for review in reviews {
            match (review.failure, review.response) {
                (Some(failure), _) => failures.push(failure),
                (None, response) => outcome
                    .responses
                    .extend(response.map(|response| (review.reviewer, response))),
            }
        }
        if failures.is_empty() {
            Ok(outcome)
        } else {
            Err(Error::Provider(failures))
        }
    }
}

struct LaneHost<'a, L> {
    review: &'a LaneReview<'a, L>,
    phase: Phase,
    view: Option<LaneView>,
}

impl<L: Locks> ReviewHost for LaneHost<'_, L> {
    fn record_calls(&mut self, calls: Vec<CallRecord>) -> Result<()> {
        let phase = self.phase;
        let events = calls.into_iter().map(|call| Event::CallRecorded {
            phase,
            thread: None,
            call,
        });
        self.review.session.append(events)?;
        Ok(())
    }

    fn is_subject_stale(&mut self, has_unquoted_file_changed: bool) -> Result<bool> {
        let LaneReview {
            session, subject, ..
        } = self.review;
        let view = self
            .view
            .insert(session.observe(&WorktreeCache::default())?);
        let current = view.lane().get_subject(&view.observation, subject.gate());
        // A review that runs concurrently with a writer is expected to be stale.
        Ok(L::HOLDS_LANE && (has_unquoted_file_changed || current.as_ref() != Ok(subject)))
    }
}

/// Identifies the lane's last verdict. With it in the cache key, a response that has been recorded
/// as a verdict is never replayed as another one.
fn find_round_start(record: &LaneRecord) -> Option<(usize, jiff::Timestamp)> {
    let entry = record.entries.iter().rfind(|entry| {
        matches!(
            entry.event,
            Event::VerdictRecorded(_) | Event::Opened { .. } | Event::JournalRepaired
        )
    })?;
    Some((entry.seq, entry.timestamp))
}

/// Returns the calls of a killed or interrupted review that the journal does not have yet.
fn list_unrecorded_calls(repo: &Repo, record: &LaneRecord, name: &LaneName) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for (seq, call) in review::list_interrupted_calls(repo, &ThreadScope::Lane(name.clone()))? {
        let entries = record.entries.iter().skip_while(|entry| entry.seq < seq);
        let mut later_events = entries.map(|entry| &entry.event);
        let phase = match later_events.next() {
            Some(Event::GateStarted { .. }) => Phase::Gate,
            Some(Event::ReviewStarted { .. }) => Phase::Review,
            _ => continue,
        };
        // All calls of one review are recorded in one append.
        let is_obsolete = later_events.any(|event| match event {
            Event::CallRecorded {
                phase: recorded, ..
            } => *recorded == phase,
            event => matches!(event, Event::Opened { .. }),
        });
        if !is_obsolete {
            events.push(Event::CallRecorded {
                phase,
                thread: None,
                call,
            });
        }
    }
    Ok(events)
}

/// Warns of each role, instruction or settings file that differs from its version in the base.
pub(super) fn warn_if_config_modified(lanes: &LaneContext, view: &LaneView) -> Result<()> {
    for file in config::find_unloaded_files(&view.repo, &view.get_base()?.tree)? {
        lanes.warn(file.warning);
    }
    Ok(())
}
