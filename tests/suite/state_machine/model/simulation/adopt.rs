//! `adopt`, `--no-plan` and `--writer`.

use std::collections::BTreeSet;

use twogate::model::command::{
    AdoptAction, decide_brief_plan, decide_brief_replacement, decide_intent_update, decide_open,
    decide_writer, is_new_brief, select_adopt_action,
};
use twogate::model::{
    AdoptedChange, ContentHash, Event, PlanSource, RefusalReason, Reviewer, SuppliedPlan,
};

use super::super::builders::{build_supplied_plan, build_unhashable_paths};
use super::super::git::{build_commit_id, build_tree_id, diff_files};
use super::{CommandError, Result, Simulation};

impl Simulation {
    pub(super) fn adopt(&mut self, intent: &str) -> Result {
        let fork_point = self.git.find_merge_base(self.git.head, self.git.remote);
        let base = self.git.get_base(fork_point);
        let action = select_adopt_action(self.get_existing_lane(), Some(&base))?;
        let intent = self.store_supplied_plan(PlanSource::Intent, intent);
        if action == AdoptAction::Update {
            let event = decide_intent_update(&self.lane, &self.observe_lane(), intent)?;
            return self.append_events(event);
        }
        if let Some(reason) = self.git.unhashable_reason {
            let paths = build_unhashable_paths(reason);
            return Ok(self.lane.refuse(RefusalReason::Unhashable(paths))?);
        }
        let change = diff_files(self.git.get_files(fork_point), self.git.files);
        if change.is_empty() {
            return Err(CommandError::Exit(2, "nothing to adopt".to_owned()));
        }
        if action == AdoptAction::Open {
            self.append_events(decide_open(None, None))?;
        }
        let commits = self.git.list_unpushed_commits().into_iter();
        let change = AdoptedChange {
            location: self.get_location(),
            base,
            tree: build_tree_id(self.git.files),
            change,
            commits: commits.map(build_commit_id).collect(),
            excluded_paths: BTreeSet::new(),
        };
        self.append_event(Event::ChangeAdopted { intent, change })
    }

    pub(super) fn supply_brief(&mut self, brief: &str) -> Result {
        let hash = ContentHash::compute(brief);
        if is_new_brief(self.get_existing_lane(), &hash) {
            self.open_lane(&hash)?;
        } else if self.lane.plan.is_some() {
            return Ok(());
        }
        let plan = self.store_supplied_plan(PlanSource::Brief, brief);
        let event = decide_brief_plan(&self.lane, plan)
            .or_else(|| decide_brief_replacement(&self.lane, &self.observe_lane(), &hash));
        self.append_events(event)
    }

    pub(super) fn select_writer(&mut self, writer: &str, opens_thread: bool) -> Result {
        self.append_events(decide_writer(
            &self.lane,
            writer.parse().unwrap(),
            opens_thread,
        )?)
    }

    fn store_supplied_plan(&mut self, source: PlanSource, text: &str) -> SuppliedPlan {
        let plan = build_supplied_plan(source, text, Reviewer::User);
        self.stored_plans
            .insert(plan.plan.clone(), format!("{text}\n"));
        plan
    }
}
