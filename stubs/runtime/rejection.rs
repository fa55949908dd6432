//! The error for a call that a stub does not accept.

/// A rejection fails the test, regardless of how twogate handles the exit code.
pub struct Rejection {
    pub exit_code: u8,
    pub reason: String,
}

impl Rejection {
    /// Creates a rejection with exit code 1.
    pub fn new(reason: impl Into<String>) -> Self {
        Self::with_exit_code(1, reason)
    }

    pub fn with_exit_code(exit_code: u8, reason: impl Into<String>) -> Self {
        Self {
            exit_code,
            reason: reason.into(),
        }
    }
}

/// Rejects the call with `reason` if `condition` is false.
pub fn ensure(condition: bool, reason: &str) -> Result<(), Rejection> {
    if condition {
        Ok(())
    } else {
        Err(Rejection::new(reason))
    }
}
