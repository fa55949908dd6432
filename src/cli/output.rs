//! The result of a lane command, in both output formats, with its exit code.

use serde::Serialize;
use twogate::lane::{DisplayToken, Lanes, ReviewMaterial, RunResult, Status, WriteResult};
use twogate::model::format_path_list;
use twogate::{Error, Result};

use super::console::{Console, WriteStatus};
use super::exit::Exit;
use super::render::review_material::render_review_material;
use super::render::run_result::render_run_result;
use super::render::status::render_status_line;

pub struct Output {
    /// `None` if the result has a path that is not UTF-8, which must not prevent text output.
    json: Option<String>,
    text: String,
    /// Printed after `text`, on stderr, so that stdout contains only the document.
    stderr_footer: String,
    pub exit: Exit,
    /// The subject to record as shown once all of the output is written.
    pub display: Option<DisplayToken>,
}

impl Output {
    pub fn new(value: &impl Serialize, text: String) -> Self {
        Self {
            json: serde_json::to_string(value).ok(),
            text,
            stderr_footer: String::new(),
            exit: Exit::Success,
            display: None,
        }
    }

    pub fn from_status(status: &Status) -> Self {
        Self::new(status, render_status_line(status))
    }

    pub fn from_review_material(material: &ReviewMaterial) -> Self {
        Self::new(material, render_review_material(material))
            .with_footer(render_status_line(&material.status))
            .with_display(Some(material.display.clone()))
    }

    pub fn from_write_result(result: &WriteResult) -> Self {
        let changed_paths = if result.changed_paths.is_empty() {
            "nothing".to_owned()
        } else {
            format_path_list(&result.changed_paths)
        };
        let status_line = render_status_line(&result.status);
        Self::new(result, result.response.clone())
            .with_footer(format!("the turn changed {changed_paths}\n{status_line}"))
    }

    pub fn from_run_result(result: &RunResult) -> Self {
        let exit = match result.stop_reason {
            Some(_) => Exit::ActionRequired,
            None => Exit::Success,
        };
        Self::new(result, render_run_result(result)).with_exit(exit)
    }

    pub fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    pub fn with_footer(self, stderr_footer: String) -> Self {
        Self {
            stderr_footer,
            ..self
        }
    }

    pub fn with_display(self, display: Option<DisplayToken>) -> Self {
        Self { display, ..self }
    }

    pub fn print(&self, console: &Console) -> Result<WriteStatus> {
        if console.json {
            let json = self.json.as_ref().ok_or_else(|| {
                Error::input(
                    "a path is not UTF-8, so it cannot be JSON",
                    "leave out `--json`",
                )
            })?;
            return console.print_text(json);
        }
        let write_status = console.print_text(&self.text)?;
        if write_status == WriteStatus::Complete {
            for line in self.stderr_footer.lines() {
                console.print_note(line);
            }
        }
        Ok(write_status)
    }

    /// Prints the output, and records `display` as shown if the write was complete.
    pub fn print_and_record(self, lanes: &Lanes, console: &Console) -> Result<Exit> {
        if self.print(console)? == WriteStatus::Complete
            && let Some(display) = &self.display
        {
            lanes.displayed(display)?;
        }
        Ok(self.exit)
    }
}
