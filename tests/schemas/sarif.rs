//! Validates the output of `validate --format sarif` against the published schema.

use serde_json::json;

use super::fixture::{Expectation, Fault, Fixture};
use super::{get_directory, read_json};

#[test]
fn validate_output_satisfies_published_schema() {
    let path = get_directory("TWOGATE_SCHEMA_STORE").join("src/schemas/json/sarif-2.1.0.json");
    let options = jsonschema::options()
        .offline()
        .should_validate_formats(true);
    let validator = options.build(&read_json(&path).unwrap()).unwrap();
    assert!(!validator.is_valid(&json!({"version": "2.1.0", "runs": [{}]})));

    let fixture = Fixture::new();
    fixture.write_file("twogate.toml", "[[check]]\nname = 'unit'\nrun = 'false'\n");
    fixture.commit_all("Configure");
    let file = "src/ü #1: a.txt";
    fixture.write_file(file, "new\n");
    let findings = [(file, 1), (file, 0), (file, 9), ("/no such\\file", 1)].map(|(file, line)| {
        let summary = "A [link](1) and a {0}.";
        json!({"file": file, "line": line, "severity": "CONFIRMED P1 safety", "summary": summary})
    });
    for findings in [&findings[..], &[]] {
        let review =
            json!({"pass": true, "findings": findings, "detail": "", "reviewed_paths": [file]});
        fixture.expect_codex(Expectation::answer(review.clone()));
        fixture.expect_claude(Expectation::answer(review).fail_with(Fault::NoAnswer));
        let output = fixture.run_twogate("validate --format sarif --no-cache");
        let log = output.assert_exit_code(1).parse_json();
        assert_eq!(
            log["runs"][0]["results"].as_array().unwrap().len(),
            findings.len()
        );
        let errors: Vec<_> = validator
            .iter_errors(&log)
            .map(|error| error.to_string())
            .collect();
        assert_eq!(errors, [""; 0]);
    }
}
