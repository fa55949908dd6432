//! Hand work to coding agents, and trust what comes back.
//!
//! - [`router::verify()`] asks one read-only verifier, on Codex, Claude or both, for JSON that fits a schema.
//! - [`lane::Lanes`] takes a change from brief to release, through a gate on the plan and one on the diff.
//! - [`model`] has the types that those two use.
//!
//! The library reads no environment and prints nothing. [`Context`] provides the working
//! directory, environment variables, cancellation token and progress callback, and every [`Error`]
//! has a cause and a hint.
//!
//! The default feature `cli` builds the binary and [`guard`]. Without it, the library needs neither
//! clap, tokio nor tree-sitter. Items that this documentation hides exist for the binary and the
//! tests, and may change in any release.
//!
//! ```
//! use twogate::{Context, Env, lane::Lanes};
//!
//! let nowhere = tempfile::tempdir()?;
//! let env: Env = std::env::vars_os().filter(|(name, _)| name == "PATH").collect();
//! let context = Context::new(nowhere.path(), env).on_progress(|progress| eprintln!("{progress:?}"));
//!
//! let Err(error) = Lanes::open(&context) else { panic!("there is no repository here") };
//! assert!(matches!(error, twogate::Error::Input { .. }) && error.hint().is_some());
//! # Ok::<(), std::io::Error>(())
//! ```

#![cfg_attr(
    test,
    allow(
        clippy::disallowed_methods,
        reason = "unit tests start their own shells"
    )
)]
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "the modules of `cli` use these")
)]

// A module imports only from the groups above it. tests/suite/architecture enforces that.
mod error;
mod hint;
pub mod model;
mod sys;

mod sandbox;
mod secret;

mod git;
mod store;

mod checkpoint;
pub mod config;
mod containment;
mod provider;

mod check;
pub mod router;

#[doc(hidden)]
pub mod receipt;
mod review;

pub mod lane;
#[doc(hidden)]
pub mod validate;

#[cfg(feature = "cli")]
pub mod guard;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod mcp;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod report;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod setup;

pub use error::{Error, Result};
pub use git::{Unquoted, UnquotedReason};
pub use sys::context::{CancellationToken, Context, Env, Progress};
#[doc(hidden)]
pub use {hint::quote_for_shell, sys::text};
