//! `twogate verify`, against the stubs.

mod dispatch;
pub mod evidence;
mod failures;
mod inputs;
mod processes;
mod settings;
pub mod turns;

use serde_json::{Value, json};

use crate::fixture::{Expectation, Fixture};

const VERIFY: &str = "verify 'Does it hold?' --schema ../schema.json";
const ROLE: &str = ".claude/agents/code-verifier.md";
const ADAPTER: &str = ".codex/agents/code-verifier.toml";

pub fn build_schema() -> Value {
    json!({
        "type": "object",
        "properties": {"pass": {"type": "boolean"}},
        "required": ["pass"],
        "additionalProperties": false,
    })
}

fn create_fixture() -> Fixture {
    let fixture = Fixture::new();
    fixture.write_file("../schema.json", build_schema().to_string());
    fixture
}

fn build_pass() -> Expectation {
    Expectation::answer(json!({"pass": true}))
}

fn format_verify_command(provider: &str) -> String {
    format!("{VERIFY} --provider {provider}")
}
