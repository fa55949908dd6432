//! The errors in a configuration file, and their messages.

use crate::{Error, text};

/// An error in the content of a configuration file. Line numbers start at 1.
pub(super) enum FileError {
    /// Invalid syntax, or an invalid value.
    InvalidLine {
        line_number: usize,
        message: String,
    },
    /// A value that only the environment variable `variable` may set.
    WidensSandbox {
        line_number: usize,
        variable: &'static str,
    },
    EmptyRole,
}

impl FileError {
    pub(super) fn at_line(line_number: usize, message: impl Into<String>) -> Self {
        Self::InvalidLine {
            line_number,
            message: message.into(),
        }
    }

    /// Renders the error for the file `file_name`. `next_step` is what the user must do after the
    /// edit, if the edit alone has no effect.
    pub(super) fn render(self, file_name: &str, next_step: Option<&str>) -> Error {
        let cause = match &self {
            Self::InvalidLine {
                line_number,
                message,
            } => {
                let message = text::collapse_whitespace(message);
                format!("{file_name}, line {line_number}: {message:.400}")
            }
            Self::WidensSandbox { line_number, .. } => format!(
                "{file_name}, line {line_number}: a file in the repository cannot widen a sandbox"
            ),
            Self::EmptyRole => format!("{file_name} is empty"),
        };
        let edit = match &self {
            Self::InvalidLine { .. } => "correct that line".to_owned(),
            Self::WidensSandbox { variable, .. } => {
                format!("remove that line, and set {variable} in your environment instead")
            }
            Self::EmptyRole => {
                "write the role, or remove the file to use the built-in one".to_owned()
            }
        };
        let hint = match (next_step, &self) {
            (Some(next_step), _) => format!("{edit}, and {next_step}"),
            (None, Self::InvalidLine { .. }) => format!("{edit}, then run the command again"),
            (None, _) => edit,
        };
        Error::input(cause, hint)
    }
}

/// Returns the number of the line of `text` that contains the byte at `offset`.
pub(super) fn get_line_number(text: &str, offset: usize) -> usize {
    let preceding_bytes = text.bytes().take(offset);
    preceding_bytes.filter(|&byte| byte == b'\n').count() + 1
}
