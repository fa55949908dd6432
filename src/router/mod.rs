//! The router: one read-only verifier role, run on Codex, Claude or both.
//!
//! There is no fallback and no retry. A call returns JSON that is valid for the caller's schema, or
//! a failure that names the provider.

#[doc(hidden)]
pub mod batch;
mod dispatch;
pub mod schema;
mod verify;

pub(crate) use dispatch::{
    DispatchRequest, dispatch, dispatch_in, parse_response, validate_request,
};
pub use verify::{Request, verify};
pub(crate) use verify::{find_repository, find_root, restrict_to_verify, verify_in};

#[doc(hidden)]
pub use crate::provider::{DecodedStream, decode_stream};
