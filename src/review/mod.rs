//! The review engine that `validate`, `review` and `gate` share. It does not know of lanes.

mod abridge;
mod base;
mod cache;
mod calls;
mod combine;
mod denied;
mod engine;
mod input;
mod material;
mod profile;
mod prompt;
mod prune;
mod round;
mod shard;
#[cfg(test)]
mod tests;
mod thread;

pub(crate) use abridge::{MAX_RENDERED_BYTES, describe_file, is_lockfile};
pub(crate) use base::{ForkPoint, Tip, resolve_revision};
pub(crate) use cache::Disclosure;
pub(crate) use combine::ProviderReview;
pub(crate) use denied::{list_denied_paths, render_permitted_diff};
pub(crate) use engine::{PreparedReview, ReviewHost, ReviewRequest, check_reviewers};
pub(crate) use input::{describe_secret_files, find_unquoted, list_added_lines};
pub(crate) use profile::{ReviewProfile, append_line, append_new_items};
pub(crate) use prompt::{OpenFinding, ReviewPrompt, Section, SectionKind};
pub use prune::PrunedReviews;
pub(crate) use prune::{list_reviewed_trees, prune_reviews};
pub(crate) use thread::{ThreadScope, list_interrupted_calls};
