//! What every lane operation needs: the repository, its store, and who is running twogate.

use crate::config::{Settings, Source};
use crate::git::Repo;
use crate::model::{Event, Lane, LaneName, Reviewer};
use crate::store::{LaneRecord, Store};
use crate::{Context, Error, Progress, Result, containment, sandbox};

#[derive(Clone)]
pub(crate) struct LaneContext {
    pub context: Context,
    /// The caller's worktree, which need not be the lane's.
    pub repo: Repo,
    pub store: Store,
    /// Who gives the verdicts of `approve`, `reject` and `waive`.
    pub reviewer: Reviewer,
    /// Whether this process is a lane's detached job, which must not wait for itself.
    pub is_detached: bool,
}

impl LaneContext {
    pub fn open(context: &Context) -> Result<Self> {
        let repo = Repo::discover(context)?;
        sandbox::recover_abandoned_sandboxes(context, repo.root());
        Ok(Self::new(context, repo))
    }

    pub fn new(context: &Context, repo: Repo) -> Self {
        let reviewer = if context.is_caller_claude_code() {
            Reviewer::HostAgent
        } else {
            Reviewer::User
        };
        Self {
            context: context.clone(),
            store: Store::new(repo.state_dir()),
            repo,
            reviewer,
            is_detached: false,
        }
    }

    /// Returns the names of the open lanes, and then those of the closed ones.
    pub fn list_lane_names(&self) -> Result<Vec<LaneName>> {
        Ok([
            self.store.list_open_lanes()?,
            self.store.list_closed_lanes()?,
        ]
        .concat())
    }

    /// Loads the lane `name`. If there is none, the error suggests a similar name.
    pub fn load_record(&self, name: &LaneName) -> Result<LaneRecord> {
        if let Some(record) = self.store.load(name)? {
            return Ok(record);
        }
        let max_distance = name.as_str().len().div_ceil(3);
        let nearest = self
            .list_lane_names()?
            .into_iter()
            .map(|other| {
                (
                    strsim::damerau_levenshtein(other.as_str(), name.as_str()),
                    other,
                )
            })
            .filter(|(distance, _)| (1..=max_distance).contains(distance))
            .min_by_key(|(distance, _)| *distance);
        let hint = match nearest {
            Some((_, other)) => {
                format!("did you mean `{other}`? `twogate status --all` lists the lanes")
            }
            None => format!("start it with `twogate plan {name} BRIEF`"),
        };
        Err(Error::input(format!("there is no lane `{name}`"), hint))
    }

    pub fn append(
        &self,
        name: &LaneName,
        events: impl IntoIterator<Item = Event>,
    ) -> Result<LaneRecord> {
        self.store
            .append(name, |_| Ok(events.into_iter().collect()))
    }

    /// Returns the worktree of `lane`, or the caller's if that no longer exists.
    pub fn get_worktree(&self, lane: &Lane) -> Result<Repo> {
        let worktree = self.repo.find_worktree(lane.location.worktree.as_deref())?;
        Ok(worktree.unwrap_or_else(|| self.repo.clone()))
    }

    /// Returns the open lanes that have written in `worktree`. An unreadable lane is skipped, since
    /// its own commands report it.
    pub fn list_worktree_lanes(&self, worktree: Option<&str>) -> Result<Vec<Lane>> {
        let names = self.store.list_open_lanes()?.into_iter();
        Ok(names
            .filter_map(|name| Some(self.store.load(&name).ok()??.lane))
            .filter(|lane| {
                lane.get_open_work().is_some() && lane.location.worktree.as_deref() == worktree
            })
            .collect())
    }

    /// Loads the settings in the caller's HEAD.
    pub fn load_head_settings(&self) -> Result<Settings> {
        Settings::load(
            &self.context,
            Source::Tree(&self.repo, &self.repo.read_head()?.tree),
        )
    }

    /// Returns the user's `text` without secrets, so that it can be stored.
    pub fn redact(&self, text: &str) -> Result<String> {
        if text.is_empty() {
            return Ok(String::new());
        }
        let redactor = containment::load_redactor(&self.context, self.repo.root())?;
        Ok(redactor.redact(text).into_owned())
    }

    pub fn report_phase(&self, text: String) {
        self.context.report(Progress::Phase(text));
    }

    pub fn note(&self, text: String) {
        self.context.report(Progress::Note(text));
    }

    pub fn warn(&self, text: String) {
        self.context.report(Progress::Warning(text));
    }
}
