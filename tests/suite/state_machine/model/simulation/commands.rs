//! Command dispatch, and the commands that call no provider and run no check.

use twogate::model::command::{decide_abandon, decide_rejection, decide_release, decide_waiver};
use twogate::model::{Gate, Phase, Reviewer};

use super::{CommandError, Result, Simulation};

impl Simulation {
    pub(super) fn run_command(&mut self, arguments: &[&str]) -> Result {
        if self.journal.is_none()
            && !arguments.contains(&"-m")
            && !arguments.contains(&"--worktree")
        {
            return Err(CommandError::Exit(2, "the lane does not exist".to_owned()));
        }
        self.reconcile()?;
        match *arguments {
            ["plan", _] => self.plan(None),
            ["plan", _, "-m", brief] => self.plan(Some(brief)),
            ["plan", _, brief_path, "--worktree"] => self.plan_in_worktree(brief_path),
            ["plan", _, "--writer", writer] => {
                self.select_writer(writer, true)?;
                self.plan(None)
            }
            ["adopt", _, "--base", "origin/main", "-m", intent] => self.adopt(intent),
            ["impl", _] | ["impl", _, "with_fixes"] => self.run_write_turn(Phase::Impl, None),
            ["revise", _, ref items @ ..] => self.revise(items.first().copied()),
            ["prompt", _, request] => self.run_write_turn(Phase::Prompt, Some(request)),
            ["show", _, subject] => self.show(parse_gate(subject)),
            ["review", _] => self.review(),
            ["gate", _] => self.gate(),
            ["approve", _, gate] => self.approve(parse_gate(gate)),
            ["reject", _, gate, note] => {
                let observation = self.observe_lane();
                let gate = parse_gate(gate);
                let event =
                    decide_rejection(&self.lane, &observation, gate, &Reviewer::User, note)?;
                self.append_event(event)
            }
            ["waive", _, finding, reason] => {
                let finding = finding.parse().unwrap();
                self.append_event(decide_waiver(&self.lane, finding, &Reviewer::User, reason)?)
            }
            ["release", _, ref flags @ ..] => self.release(flags == ["--commit"]),
            ["abandon", _] => self.append_events(decide_abandon(&self.lane)),
            ["rebase", _] => self.rebase(),
            ["rebase", _, "--resolve"] => self.merge_conflict(),
            ["undo", _] => self.undo(),
            ["recover", ref arguments @ ..] => self.recover(arguments.contains(&"deleted")),
            ["wave", _, "--writer", writer] => {
                self.select_writer(writer, false)?;
                self.wave(None)
            }
            ["wave", _, "-m", brief, "--no-plan"] => {
                self.supply_brief(brief)?;
                self.wave(None)
            }
            ["wave", _, ref flags @ ..] => self.wave(flags.last().copied()),
            ["run", _, "--max-rounds", max_rounds, ref flags @ ..] => {
                self.run(max_rounds.parse().unwrap(), flags == ["--wait-for-quota"])
            }
            _ => panic!("unsupported command: {arguments:?}"),
        }
    }

    pub(super) fn release(&mut self, creates_commit: bool) -> Result {
        let observation = self.observe_lane();
        let approval = self.lane.check_can_release(&observation)?;
        if creates_commit {
            self.git.commit();
        }
        self.append_events(decide_release(
            &self.lane,
            &observation,
            &approval.diff,
            None,
        )?)
    }
}

fn parse_gate(argument: &str) -> Gate {
    if argument == "plan" {
        Gate::Plan
    } else {
        Gate::Review
    }
}
