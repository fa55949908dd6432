//! A lane's content-addressed blobs (briefs, plans and responses), and its plan file.

use std::fs;
use std::io::ErrorKind;

use super::layout::{BLOBS_DIR, STAGED_PLAN_FILE};
use super::record::LaneRecord;
use crate::model::{ContentHash, Event, PlanHash};
use crate::sys::files;
use crate::{Error, Result, text};

impl LaneRecord {
    /// Stores `bytes` under their hash. Call it before appending the event that refers to them.
    pub(crate) fn store_blob(&self, bytes: &[u8]) -> Result<ContentHash> {
        let hash = ContentHash::compute(bytes);
        let directory = self.dir.join(BLOBS_DIR);
        let path = directory.join(hash.as_str());
        if files::read_optional(&path)?.as_deref() != Some(bytes) {
            files::create_private_dir(&directory)?;
            files::write_atomic(&path, bytes)?;
        }
        Ok(hash)
    }

    /// Loads a blob by its [`ContentHash`] or [`PlanHash`].
    pub(crate) fn load_blob(&self, hash: &str) -> Result<Vec<u8>> {
        let path = self.dir.join(BLOBS_DIR).join(hash);
        if let Some(bytes) = files::read_optional(&path)?
            && ContentHash::compute(&bytes).as_str() == hash
        {
            return Ok(bytes);
        }
        let name = &self.lane.name;
        Err(Error::state(
            format!("{} is missing or damaged", path.display()),
            format!("plan again with `twogate plan {name} BRIEF`; the lane keeps its work"),
        ))
    }

    /// Loads a brief or a plan by its [`ContentHash`] or [`PlanHash`].
    pub fn load_text(&self, hash: &str) -> Result<String> {
        text::decode(&self.load_blob(hash)?, "a stored text")
    }

    /// Loads the final message of the latest writing turn, unless it is missing, damaged or blank.
    pub(crate) fn load_last_message(&self) -> Option<String> {
        let hash = self.lane.work.as_ref()?.last_response.as_ref()?;
        let bytes = self.load_blob(hash.as_str()).ok()?;
        let message = String::from_utf8_lossy(&bytes).trim().to_owned();
        (!message.is_empty()).then_some(message)
    }

    /// Stages `plan`, which replaces the plan file once the journal refers to it. The content of
    /// the old file is stored as a blob.
    pub(crate) fn stage_plan(&self, plan: &[u8]) -> Result<PlanHash> {
        if let Some(old_plan) = files::read_optional(&self.plan_path())? {
            self.store_blob(&old_plan)?;
        }
        self.store_blob(plan)?;
        files::write_atomic(&self.dir.join(STAGED_PLAN_FILE), plan)?;
        Ok(PlanHash::compute(plan))
    }

    /// Returns the content of the plan file, unless it is missing or blank.
    pub(crate) fn read_plan(&self) -> Result<Option<Vec<u8>>> {
        let staged_path = self.dir.join(STAGED_PLAN_FILE);
        let path = self.plan_path();
        // The first reader does the rename, so a crash cannot pair a new thread with an old plan.
        if let Some(staged_plan) = files::read_optional(&staged_path)?
            && self.is_latest_plan(&PlanHash::compute(staged_plan))
            && let Err(error) = fs::rename(&staged_path, &path)
            && error.kind() != ErrorKind::NotFound
        {
            return Err(Error::io("write", &path)(error));
        }
        let is_blank =
            |bytes: &[u8]| text::decode(bytes, "").is_ok_and(|text| text.trim().is_empty());
        Ok(files::read_optional(&path)?.filter(|bytes| !is_blank(bytes)))
    }

    /// Whether `plan` is the latest that was generated or supplied, and no planning turn followed.
    fn is_latest_plan(&self, plan: &PlanHash) -> bool {
        let mut events = self.entries.iter().map(|entry| &entry.event);
        let latest = events.rfind(|event| {
            matches!(event, Event::PlanStarted { .. }) || event.get_new_plan().is_some()
        });
        latest.and_then(Event::get_new_plan) == Some(plan)
    }
}
