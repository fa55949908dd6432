//! Installs an earlier twogate binary and its `stub-codex` in a fixture.
//!
//! A stub accepts only the arguments of its own version. The stub of release 0.1.0 also uses an
//! earlier protocol: it reads `$STUB_STAGE/cues`, with different field names.

use std::path::Path;

use serde_json::json;

use crate::fixture::{Expectation, Fixture, STUB_STATE_DIR};

pub fn install_baseline(fixture: &Fixture, binary: &Path) {
    let binary = binary
        .canonicalize()
        .expect("TWOGATE_BASELINE is the path of a binary");
    let stub = binary.with_file_name("stub-codex");
    assert!(
        stub.exists(),
        "build the baseline with `--features stubs`: {} is missing",
        stub.display()
    );
    fixture.install_program("twogate", binary);
    fixture.install_program("codex", stub);
    fixture.set_env("STUB_STAGE", fixture.root().join(STUB_STATE_DIR));
}

/// Makes `turn` the response to every turn, in both the current protocol and that of release 0.1.0.
pub fn set_turn(fixture: &Fixture, turn: Expectation) {
    let fields = serde_json::to_value(&turn).unwrap();
    let legacy_turn = json!({
        "program": "codex", "kind": fields["kind"], "steps": fields["steps"],
        "ending": {"says": fields["response"]["text"]}, "usage": [100, 40, 10],
    });
    let legacy_path = fixture.root().join(STUB_STATE_DIR).join("cues/turn.json");
    fixture.write_file(legacy_path, legacy_turn.to_string());
    fixture.clear_expectations();
    fixture.expect_codex(turn.always());
}
