//! The events of supplied plans and adopted changes.

use crate::model::{
    AdoptedChange, Adoption, Author, Change, Gate, Lane, Plan, PlanSource, SuppliedPlan, Work,
};

impl Lane {
    /// The plan has no thread, so the next turn opens one and receives the whole plan.
    pub(super) fn apply_supplied_plan(&mut self, supplied: &SuppliedPlan) {
        self.pending_plan = None;
        self.plan = Some(Plan {
            source: supplied.source,
            brief: supplied.brief.clone(),
            thread: None,
            generated_hash: supplied.plan.clone(),
            approval: Some((supplied.plan.clone(), vec![supplied.supplier.clone()])),
            last_approved: Some(supplied.plan.clone()),
        });
        self.requests.retain(|request| request.gate == Gate::Review);
        if supplied.source == PlanSource::Intent
            && let Some(work) = &mut self.work
        {
            work.authors.insert(Author::from_caller(&supplied.supplier));
        }
    }

    pub(super) fn apply_adoption(&mut self, intent: &SuppliedPlan, adopted: &AdoptedChange) {
        let mut work = Work::on_base(&adopted.base, &intent.plan, &adopted.excluded_paths);
        work.tree = adopted.tree.clone();
        work.turn_edits = adopted.change.clone();
        work.record_versions(&adopted.change);
        work.adoption = Some(Adoption {
            commits: adopted.commits.clone(),
            ..Adoption::default()
        });
        self.work = Some(work);
        self.location = adopted.location.clone();
        self.managed_worktree
            .take_if(|managed| Some(&managed.worktree) != adopted.location.worktree.as_ref());
        self.close_reason = None;
        self.turn = None;
        self.requests.clear();
        self.rejections.clear();
        self.shown.clear();
        self.apply_supplied_plan(intent);
    }
}

impl Adoption {
    pub(super) fn record_turn_versions(&mut self, change: &Change) {
        for (path, delta) in &change.0 {
            let versions = self.turn_versions.entry(path.clone()).or_default();
            versions.insert(delta.new.clone());
        }
    }

    /// A rebase to `change` merges upstream edits into the files that turns wrote.
    pub(super) fn record_rebased_versions(&mut self, change: &Change) {
        for (path, delta) in &change.0 {
            if let Some(versions) = self.turn_versions.get_mut(path) {
                versions.insert(delta.new.clone());
            }
        }
    }
}
