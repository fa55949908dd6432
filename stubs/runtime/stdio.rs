//! A stub's standard streams.
//!
//! Write errors are ignored, so that an orphaned stub with a closed pipe continues to edit files.
//! That is the worst case for twogate.

use std::fmt::Display;
use std::io::{self, Write};

use super::rejection::{Rejection, ensure};

/// Reads stdin to EOF, as the real programs do.
pub fn read_prompt() -> Result<String, Rejection> {
    let prompt = io::read_to_string(io::stdin())
        .map_err(|error| Rejection::new(format!("stdin: {error}")))?;
    ensure(!prompt.trim().is_empty(), "no prompt on stdin")?;
    Ok(prompt)
}

pub fn write_stdout(line: &(impl Display + ?Sized)) {
    let _ = io::stdout().write_all(format!("{line}\n").as_bytes());
}

pub fn write_stderr(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
