//! Whether a commit has a lane's file versions because it copies the lane's work, or has them
//! independently. This file reads the evidence, and `model::publication` has the rule.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::location::find_lane_tip;
use crate::Result;
use crate::git::Repo;
use crate::lane::scan::get_or_try_init;
use crate::model::{
    Change, CloseReason, CommitId, CommitOrigin, Event, FileVersion, Lane, RepoPath, Work,
};
use crate::store::{JournalEntry, Store};

/// The evidence is read only for a commit that has a version which a turn wrote.
pub(in crate::lane) struct Attribution<'a> {
    repo: &'a Repo,
    lane: &'a Lane,
    work: &'a Work,
    approvals: ApprovedVersions<'a>,
    history: OnceCell<LaneHistory>,
}

struct LaneHistory {
    /// The start of the first writing turn, in seconds since the Unix epoch.
    first_write_time: Option<i64>,
    /// The lane's net edits after each turn.
    turn_states: Vec<Change>,
    /// The authorship of each commit on the lane's branch that follows the base.
    authorships: Vec<(CommitId, String)>,
}

impl<'a> Attribution<'a> {
    pub fn new(repo: &'a Repo, lane: &'a Lane, work: &'a Work) -> Self {
        Self {
            repo,
            lane,
            work,
            approvals: ApprovedVersions::new(repo, Some(lane)),
            history: OnceCell::new(),
        }
    }

    /// Whether the approved change of another lane gives `path` this `version`.
    pub fn is_approved_elsewhere(
        &self,
        path: &RepoPath,
        version: Option<&FileVersion>,
    ) -> Result<bool> {
        self.approvals.contains(path, version)
    }

    /// Whether `commit`, which `introduced` these versions, copies the lane's work.
    pub fn is_copy(&self, commit: &CommitId, introduced: &Change) -> Result<bool> {
        let mut change = introduced.clone();
        for (path, delta) in &introduced.0 {
            let version = delta.new.as_ref();
            if self.work.has_written(path, version) && self.is_approved_elsewhere(path, version)? {
                change.0.remove(path);
            }
        }
        if !self.work.has_written_any(&change) {
            return Ok(false);
        }
        let history = get_or_try_init(&self.history, || self.read_history())?;
        let origin = self.find_origin(commit, history)?;
        Ok(self
            .work
            .is_copied_by(&change, origin, &history.turn_states))
    }

    fn find_origin(&self, commit: &CommitId, history: &LaneHistory) -> Result<CommitOrigin> {
        let repo = self.repo;
        let Some(info) = repo.list_commit_infos(&["-1", commit.as_str()])?.pop() else {
            return Ok(CommitOrigin::Local);
        };
        let first_write_time = history.first_write_time;
        if first_write_time.is_some_and(|time| info.commit_time < time) {
            return Ok(CommitOrigin::BeforeLane);
        }
        // A pull puts other people's commits on the lane's branch.
        let mut authorships = history.authorships.iter();
        if authorships.any(|(id, authorship)| id != commit && *authorship == info.authorship) {
            return Ok(CommitOrigin::CherryPick);
        }
        if repo.is_on_remote(commit)? && !repo.list_locally_created_commits()?.contains(commit) {
            return Ok(CommitOrigin::Fetched);
        }
        Ok(CommitOrigin::Local)
    }

    fn read_history(&self) -> Result<LaneHistory> {
        let record = Store::new(self.repo.state_dir()).load(&self.lane.name)?;
        let entries = record.map_or_default(|record| record.entries);
        let mut turn_states = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            if matches!(
                entry.event,
                Event::ChangesRecorded { .. } | Event::ChangeAdopted { .. }
            ) {
                let work = replay_prefix(self.lane, &entries[..=index]).work;
                turn_states.extend(work.map(|work| work.turn_edits));
            }
        }
        // Adopted work is older than the lane.
        let first_write = match self.work.adoption {
            Some(_) => None,
            None => entries
                .iter()
                .find(|entry| matches!(entry.event, Event::WriteStarted(_))),
        };
        let mut authorships = Vec::new();
        if let Some(tip) = find_lane_tip(self.repo, self.lane)? {
            let exclusion = self.work.base.commit.as_ref().map(|id| format!("^{id}"));
            let mut revisions = vec![tip.as_str()];
            revisions.extend(exclusion.as_deref());
            for info in self.repo.list_commit_infos(&revisions)? {
                authorships.push((info.id, info.authorship));
            }
        }
        Ok(LaneHistory {
            first_write_time: first_write.map(|entry| entry.timestamp.as_second()),
            turn_states,
            authorships,
        })
    }
}

fn replay_prefix(lane: &Lane, entries: &[JournalEntry]) -> Lane {
    Lane::replay(lane.name.clone(), entries.iter().map(|entry| &entry.event))
}

/// The file versions that lanes have landed, or have an approval for. It is loaded on first use.
pub(in crate::lane) struct ApprovedVersions<'a> {
    repo: &'a Repo,
    /// The lane whose own approvals do not count.
    subject: Option<&'a Lane>,
    versions: OnceCell<BTreeSet<(RepoPath, Option<FileVersion>)>>,
}

impl<'a> ApprovedVersions<'a> {
    pub fn new(repo: &'a Repo, subject: Option<&'a Lane>) -> Self {
        Self {
            repo,
            subject,
            versions: OnceCell::new(),
        }
    }

    pub fn contains(&self, path: &RepoPath, version: Option<&FileVersion>) -> Result<bool> {
        let versions = get_or_try_init(&self.versions, || self.load_versions())?;
        Ok(versions.contains(&(path.clone(), version.cloned())))
    }

    fn load_versions(&self) -> Result<BTreeSet<(RepoPath, Option<FileVersion>)>> {
        let store = Store::new(self.repo.state_dir());
        let mut versions = BTreeSet::new();
        for name in [store.list_open_lanes()?, store.list_closed_lanes()?].concat() {
            if self.subject.is_some_and(|subject| subject.name == name) {
                continue;
            }
            // An unreadable journal proves no approval.
            let Ok(Some(record)) = store.load(&name) else {
                continue;
            };
            for (index, entry) in record.entries.iter().enumerate() {
                if matches!(entry.event, Event::Closed(CloseReason::Landed(_))) {
                    let landed = replay_prefix(&record.lane, &record.entries[..=index]);
                    versions.extend(self.list_versions(&landed));
                }
            }
            if record.lane.is_open() {
                versions.extend(self.list_versions(&record.lane));
            }
        }
        Ok(versions)
    }

    fn list_versions(&self, lane: &Lane) -> Vec<(RepoPath, Option<FileVersion>)> {
        let Some(work) = &lane.work else {
            return Vec::new();
        };
        let Some(approval) = &work.approval else {
            return Vec::new();
        };
        // Lanes in one worktree share a diff, so each approval contains the other lane's work too.
        let shares_diff = self
            .subject
            .is_some_and(|subject| subject.location.worktree == lane.location.worktree);
        let deltas = approval.change.0.iter();
        deltas
            .filter(|(path, delta)| !shares_diff || work.has_written(path, delta.new.as_ref()))
            .map(|(path, delta)| (path.clone(), delta.new.clone()))
            .collect()
    }
}
