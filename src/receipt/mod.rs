//! Receipts, which record an approval in the repository, and the [`audit()`] that checks them.
//!
//! Each receipt is a JSON blob with its own ref, named after its change and its content. No ref is
//! ever updated and no two receipts share one, so a plain fetch or push merges the receipts of any
//! two clones.

mod audit;
mod format;
mod refs;
mod validation;

pub use audit::{AuditReport, CoveredRange, UncoveredCommit, audit};
pub use format::{Receipt, Waiver};
pub(crate) use refs::{delete_receipts, format_push_command, write_receipt};
pub(crate) use validation::ValidatedChange;
