//! The test suite, as one binary. It needs Rust and git, and cannot reach a real provider.

#![allow(
    clippy::disallowed_methods,
    reason = "the rule on starting programs is for the product"
)]

/// Compares with a file in `snapshots/`.
macro_rules! snap {
    ($($arg:tt)*) => {
        insta::with_settings!(
            { snapshot_path => concat!(env!("CARGO_MANIFEST_DIR"), "/snapshots"), omit_expression => true },
            { insta::assert_snapshot!($($arg)*) }
        )
    };
}

/// Runs each of the listed tests a second time, with Claude as the writer and Codex as the reviewer.
macro_rules! repeat_with_claude_writer {
    ($($test:ident),+ $(,)?) => {
        mod claude_writer {
            $(
                #[test]
                fn $test() {
                    crate::fixture::run_with_claude_writer(super::$test);
                }
            )+
        }
    };
}

mod architecture;
mod audit;
mod checkpoints;
mod checks;
mod compat;
mod docs;
mod everyday;
mod evidence;
mod fixture;
mod guard;
mod harness;
mod isolation;
mod lanes;
mod plugin;
mod queue;
mod real;
mod review;
mod router;
mod run;
mod schema;
mod setup;
mod state_machine;
mod stress;
mod validate;
