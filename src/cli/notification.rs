//! Sends the result of `run` or `queue` to `CL_NOTIFY`, after it is printed.

use std::cell::Cell;

use serde::Serialize;
use serde_json::{Value, json};
use twogate::{Error, Result, lane};

use super::console::{Console, serialize_error};
use super::exit::Exit;

/// The `--json` form of a command's result, once the command has one.
#[derive(Default)]
pub struct Notification(Cell<Option<Value>>);

impl Notification {
    /// Stores the operation's `result`. A process that only starts a detached job has none.
    pub fn set_result(&self, result: &Result<impl Serialize>) {
        let json = match result {
            Ok(value) => serde_json::to_value(value).unwrap_or_else(|error| {
                build_error_json(&Error::input(
                    format!("the result cannot be JSON: {error}"),
                    "`twogate status` shows it",
                ))
            }),
            Err(error) => build_error_json(error),
        };
        self.0.set(Some(json));
    }

    /// Reports the error in `command_result`, if any, and sends the stored result or else that
    /// error. Returns the command's exit code.
    pub fn send(self, console: &Console, command_result: Result<Exit>) -> Exit {
        let error_json = command_result.as_ref().err().map(build_error_json);
        let exit = command_result.unwrap_or_else(|error| console.report_error(&error));
        if let Some(json) = self.0.into_inner().or(error_json)
            && let Ok(context) = console.create_context()
        {
            lane::notify(&context, &json);
        }
        exit
    }
}

fn build_error_json(error: &Error) -> Value {
    json!({"error": serialize_error(error)})
}
