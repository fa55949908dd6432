//! A lane's writer, its authors, and who reviews their work by default.

use std::collections::BTreeSet;

use super::{Author, Change, Lane, Provider, Providers, ThreadId, Work};

impl Lane {
    /// Returns the lane's recorded writer, or else `configured`, or else Codex.
    pub fn select_writer(&self, configured: Option<Provider>) -> Provider {
        self.writer
            .or(configured)
            .unwrap_or(Provider::DEFAULT_WRITER)
    }

    /// Returns the provider of the lane's turns. It is recorded before a turn unless it is Codex.
    pub fn get_writer(&self) -> Provider {
        self.select_writer(None)
    }

    /// Returns the thread that the next turn on the lane's plan resumes.
    pub fn get_thread(&self) -> Option<&ThreadId> {
        self.plan.as_ref()?.thread.as_ref()
    }

    /// Returns the provider that did not write: Codex for a change that Claude Code adopted.
    /// `configured` is the `writer` setting.
    pub fn select_default_reviewer(&self, configured: Option<Provider>) -> Providers {
        if self.work.as_ref().and_then(Work::get_adopter) == Some(Author::HostAgent) {
            return Provider::Claude.get_default_reviewer();
        }
        self.select_writer(configured).get_default_reviewer()
    }

    /// Returns who wrote `change`, which starts at the lane's base.
    pub fn list_authors(&self, change: &Change) -> BTreeSet<Author> {
        let Some(work) = &self.work else {
            return BTreeSet::new();
        };
        let mut authors = work.authors.clone();
        // The manual edits to adopted work count as its adopter's.
        if work.adoption.is_none() && work.list_manual_edits(change).next().is_some() {
            authors.insert(Author::User);
        }
        authors
    }
}
