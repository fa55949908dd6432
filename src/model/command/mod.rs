//! What each command decides. A function here takes the lane, an observation and the command's
//! input, and returns the events to record or a refusal. `lane` supplies the I/O around them, and
//! the simulation in the tests calls the same functions.

mod adopt;
mod driver;
mod plan;
mod release;
mod review;
mod turn;
mod writer;

pub use adopt::{AdoptAction, decide_brief_plan, decide_intent_update, select_adopt_action};
pub use driver::{DriverAction, decide_limits, decide_run_action, decide_stop, decide_wave_action};
pub use plan::{
    PlanTurn, decide_brief, decide_brief_replacement, decide_open, decide_plan, decide_replan,
    is_new_brief, select_revise_gate,
};
pub use release::{
    check_can_undo, decide_abandon, decide_approval_transfer, decide_rebased, decide_release,
};
pub use review::{
    ApprovalInput, are_checks_due, decide_approval, decide_display, decide_gate_start,
    decide_model_verdict, decide_rejection, decide_removed_checks, decide_waiver,
};
pub use turn::{
    TurnReport, TurnResponse, WriteInput, decide_interrupted_turn, decide_turn_end, decide_write,
};
pub use writer::{decide_default_writer, decide_writer};
