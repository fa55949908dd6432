//! `run` survives the HTTP errors that the real CLIs give up on.

use std::iter::repeat_n;

use itertools::Itertools;
use serde_json::json;

use crate::fixture::{Api, RealCliFixture, Reply, build_verdict};

/// Runs a lane to its release, after the API has sent each provider the given errors. The token
/// limit proves that a refused request does not count as unknown usage.
fn assert_run_retries(writer: &str, codex_errors: Vec<Reply>, claude_errors: Vec<Reply>) {
    let fixture = RealCliFixture::new();
    fixture.set_env("CL_RETRY_DELAY", "10ms");
    let error_count = codex_errors.len() + claude_errors.len();
    let build_replies = |provider: &str| {
        if provider == writer {
            vec![Reply::shell("echo one > a.txt"), Reply::text("Done.")]
        } else {
            vec![Reply::Answer(build_verdict(&["a.txt"], &[], &[]))]
        }
    };
    fixture
        .server
        .expect_codex("", codex_errors.into_iter().chain(build_replies("codex")))
        .expect_claude("", claude_errors.into_iter().chain(build_replies("claude")));
    let output = fixture
        .run_twogate(&format!(
            "run auth -m 'Add a.txt' --no-plan --writer {writer} --max-tokens 1000000"
        ))
        .assert_success();
    assert_eq!(output.stderr.matches(": retry ").count(), error_count);
    let status = fixture.get_status();
    assert_eq!(
        json!([status["state"], status["rounds"]]),
        json!(["released", 0])
    );
    for api in [Api::Codex, Api::Claude] {
        let requests = fixture.server.list_requests(api);
        let mut models = requests.iter().map(|request| &request.body["model"]);
        assert!(models.all_equal());
    }
}

fn build_errors(status: u16, count: usize) -> Vec<Reply> {
    repeat_n(Reply::http_error(status), count).collect()
}

#[test]
#[ignore = "needs the real CLIs"]
fn run_retries_five_503s_from_codex_and_three_529s_from_claude() {
    for writer in ["codex", "claude"] {
        assert_run_retries(writer, build_errors(503, 5), build_errors(529, 3));
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn run_retries_429_without_retry_after() {
    for writer in ["codex", "claude"] {
        assert_run_retries(writer, build_errors(429, 1), build_errors(429, 1));
    }
}
