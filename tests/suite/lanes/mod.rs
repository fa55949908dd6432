//! Lane commands, tested through the real binary and git. Each file covers one behaviour.

mod adopt;
mod approvals;
mod briefs;
mod claude_turns;
mod closing;
mod fixes;
mod git_workflows;
mod journal_compat;
mod library;
mod locks;
mod model_verdicts;
mod no_plan;
mod planning;
mod recovery;
mod relocation;
mod settings;
mod snapshots;
mod status;
mod terminal;
mod tree_hash;
mod wave;
mod write_turns;
mod writer_selection;

use crate::fixture::lane::{
    BRIEF, CHANGED_PATHS, LaneFixture, PLAN, build_app_text, build_write_turn,
};
