//! `wave` and `run`.

use twogate::model::command::{
    DriverAction, decide_brief_replacement, decide_limits, decide_run_action, decide_stop,
    decide_wave_action, is_new_brief,
};
use twogate::model::{
    CloseReason, ContentHash, Event, FailureKind, Gate, Limits, NextStep, Observation, Phase,
    RunStop, StopKind, get_next_step,
};

use super::{CommandError, Result, Simulation};

const MAX_DRIVER_STEPS: usize = 40;
/// The checker reports this exit code as an internal error.
const NONTERMINATION_EXIT_CODE: i32 = 99;

impl Simulation {
    pub(super) fn wave(&mut self, brief: Option<&str>) -> Result {
        if let Some(brief) = brief.map(ContentHash::compute)
            && is_new_brief(self.get_existing_lane(), &brief)
        {
            self.open_lane(&brief)?;
            let observation = self.observe_lane();
            self.append_events(decide_brief_replacement(&self.lane, &observation, &brief))?;
        }
        self.run_driver(None, |simulation, observation| {
            decide_wave_action(&simulation.lane, observation)
        })
    }

    pub(super) fn run(&mut self, max_rounds: u32, waits_for_quota: bool) -> Result {
        let limits = Limits {
            rounds: Some(max_rounds),
            ..Limits::default()
        };
        self.append_events(decide_limits(&self.lane, limits))?;
        let result = self.run_driver(Some(waits_for_quota), |simulation, observation| {
            decide_run_action(&simulation.lane, observation, true, simulation.lane.limits)
        });
        if let Err(CommandError::Provider(failure)) = &result {
            let stop = RunStop::Error {
                kind: StopKind::ProviderFailure,
                cause: failure.to_string(),
                hint: None,
            };
            self.append_events(decide_stop(&self.lane, stop))?;
        }
        result
    }

    /// `waits_for_quota` is `None` for `wave`, which never waits and records no stop.
    fn run_driver(
        &mut self,
        waits_for_quota: Option<bool>,
        decide_action: impl Fn(&Self, &Observation) -> DriverAction,
    ) -> Result {
        if self.lane.close_reason == Some(CloseReason::Abandoned) {
            self.lane.ensure_open()?;
        }
        // This is `max_retries = 1`.
        let mut can_retry = waits_for_quota.is_some();
        for _ in 0..MAX_DRIVER_STEPS {
            self.reconcile()?;
            let observation = self.observe_lane();
            let step = match decide_action(self, &observation) {
                DriverAction::Execute(step) => step,
                DriverAction::Show(gate) => {
                    self.show(gate)?;
                    return Err(CommandError::Exit(3, String::new()));
                }
                DriverAction::Stop(reason) => {
                    if waits_for_quota.is_some() {
                        self.append_events(decide_stop(
                            &self.lane,
                            RunStop::Reason(reason.clone()),
                        ))?;
                    }
                    return Err(CommandError::Exit(3, reason.to_string()));
                }
                DriverAction::Finish => {
                    return match get_next_step(&self.lane, &observation) {
                        NextStep::Release => self.release(false),
                        _ => Ok(()),
                    };
                }
            };
            match self.execute_step(&step) {
                Ok(()) | Err(CommandError::Exit(1, _)) => {}
                Err(CommandError::Provider(failure))
                    if waits_for_quota == Some(true)
                        && matches!(failure.kind, FailureKind::RateLimited { .. }) =>
                {
                    self.append_event(Event::RateLimitWaited { duration_ms: 1000 })?;
                }
                Err(CommandError::Provider(failure))
                    if can_retry && failure.kind == FailureKind::Transient =>
                {
                    can_retry = false;
                    self.append_event(Event::RetryWaited { duration_ms: 1000 })?;
                }
                Err(error) => return Err(error),
            }
        }
        let message = format!("the command did not finish in {MAX_DRIVER_STEPS} steps");
        Err(CommandError::Exit(NONTERMINATION_EXIT_CODE, message))
    }

    fn execute_step(&mut self, step: &NextStep) -> Result {
        match step {
            NextStep::Plan => self.generate_plan(None),
            NextStep::Recover => self.recover(false),
            NextStep::Review { .. } => self.gate(),
            NextStep::Revise(Gate::Plan) => self.revise_plan(None),
            NextStep::Revise(Gate::Review) => self.run_write_turn(Phase::Revise, None),
            NextStep::Implement => self.run_write_turn(Phase::Impl, None),
            NextStep::Rebase => self.rebase(),
            _ => panic!("a driver must not execute {step:?}"),
        }
    }
}
