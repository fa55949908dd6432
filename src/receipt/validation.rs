//! The receipt of a change that passed `validate`, and so has no lane and no plan.

use super::format::{FORMAT_VERSION, Receipt};
use super::refs::store_receipt;
use crate::git::Repo;
use crate::model::{Author, Base, ChangeId, PlanHash, Reviewer, TreeId};
use crate::{Result, Unquoted};

/// A change that passed every stage of `validate`.
pub(crate) struct ValidatedChange<'a> {
    pub base: &'a Base,
    pub tree: &'a TreeId,
    pub intent: &'a str,
    pub author: Option<Author>,
    pub reviewers: &'a [Reviewer],
    pub passed_checks: Vec<String>,
    pub unquoted: &'a [Unquoted],
}

impl ValidatedChange<'_> {
    /// Stores the receipt. Its lane is `validate`, and its plan is the intent, which nobody judged.
    pub fn write_receipt(self, repo: &Repo) -> Result<ChangeId> {
        let files = repo.diff_trees(&self.base.tree, self.tree)?;
        let receipt = Receipt {
            version: FORMAT_VERSION,
            change: files.compute_id(),
            lane: "validate".parse().expect("it is a valid lane name"),
            plan: PlanHash::compute(self.intent),
            authors: Vec::from_iter(self.author),
            plan_reviewers: Vec::new(),
            diff_reviewers: self.reviewers.to_vec(),
            approval_transferred: false,
            base: self.base.clone(),
            tree: self.tree.clone(),
            passed_checks: self.passed_checks,
            failed_checks: Vec::new(),
            waivers: Vec::new(),
            unquoted: self.unquoted.to_vec(),
            files,
        };
        store_receipt(repo, &receipt)?;
        Ok(receipt.change)
    }
}
