//! Files named on the command line, where `-` is standard input.

use std::io::IsTerminal;
use std::path::Path;

use twogate::{Result, text};

use super::progress::ProgressRenderer;

pub const STDIN_PATH: &str = "-";

pub fn is_stdin(path: &Path) -> bool {
    path == STDIN_PATH
}

/// Returns the name of `path` for error messages.
pub fn format_input_name(path: &Path) -> String {
    if is_stdin(path) {
        "standard input".to_owned()
    } else {
        path.display().to_string()
    }
}

pub fn read_input(path: &Path) -> Result<String> {
    if is_stdin(path) {
        read_stdin()
    } else {
        text::read_file(path)
    }
}

pub fn read_stdin() -> Result<String> {
    let stdin = std::io::stdin();
    if stdin.is_terminal() {
        ProgressRenderer::default().write_line("reading standard input; end it with Ctrl-D");
    }
    text::read_from(stdin.lock(), "standard input")
}
