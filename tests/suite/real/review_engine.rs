//! Shards and resumed reviewer threads on the real CLIs.

use crate::fixture::{Api, RealCliFixture, Reply, Signal, wait_until};
use crate::review::{PATHS, build_pass, build_shard_marker, edit_line, write_sharded_change};

const APIS: [Api; 2] = [Api::Codex, Api::Claude];

fn create_fixture(api: Api) -> RealCliFixture {
    let fixture = RealCliFixture::new();
    write_sharded_change(&fixture);
    let provider = if api == Api::Codex { "codex" } else { "claude" };
    fixture.set_env("CL_PROVIDER", provider);
    fixture
}

fn expect_replies(fixture: &RealCliFixture, api: Api, marker: &str, replies: &[Reply]) {
    if api == Api::Codex {
        fixture.server.expect_codex(marker, replies.to_vec());
    } else {
        fixture.server.expect_claude(marker, replies.to_vec());
    }
}

fn expect_passes(fixture: &RealCliFixture, api: Api) {
    let pass = Reply::Answer(build_pass(&PATHS));
    fixture.server.expect_repeatedly(api, "", pass);
}

/// Returns the number of requests that have each shard's diff.
fn count_shard_requests(fixture: &RealCliFixture, api: Api) -> [usize; 3] {
    let requests = fixture.server.list_requests(api);
    PATHS.map(|path| {
        let marker = build_shard_marker(path);
        requests.iter().filter(|it| it.contains(&marker)).count()
    })
}

#[test]
#[ignore = "needs the real CLIs"]
fn failed_shard_does_not_pass_and_is_repeated_alone() {
    for api in APIS {
        let fixture = create_fixture(api);
        let marker = build_shard_marker(PATHS[1]);
        expect_replies(&fixture, api, &marker, &[Reply::http_error(500)]);
        expect_passes(&fixture, api);
        fixture.run_twogate("validate").assert_exit_code(4);
        fixture.run_twogate("validate").assert_success();
        assert_eq!(count_shard_requests(&fixture, api), [1, 2, 1]);
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn compacted_shard_does_not_pass() {
    let glob = Reply::tool("Glob", serde_json::json!({"pattern": "*"}));
    for (api, overflow) in [
        (Api::Codex, Reply::shell("true").with_input_tokens(260_000)),
        (Api::Claude, glob.with_input_tokens(990_000)),
    ] {
        let fixture = create_fixture(api);
        expect_replies(&fixture, api, &build_shard_marker(PATHS[1]), &[overflow]);
        expect_passes(&fixture, api);
        let output = fixture.run_twogate("validate --json").assert_exit_code(4);
        let report = output.parse_json();
        assert_eq!(report["stages"][0]["failure"]["kind"], "context_overflow");
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn kill_repeats_no_finished_shard() {
    for api in APIS {
        let fixture = create_fixture(api);
        fixture.set_env("CL_REVIEW_JOBS", "1");
        // The orphaned provider exits when its request fails.
        let (sender, receiver) = std::sync::mpsc::channel::<()>();
        let receiver = std::sync::Mutex::new(receiver);
        let delayed_error = Reply::Computed(std::sync::Arc::new(move |_| {
            let _ = receiver.lock().unwrap().recv();
            Reply::http_error(500)
        }));
        expect_replies(
            &fixture,
            api,
            &build_shard_marker(PATHS[2]),
            &[delayed_error],
        );
        expect_passes(&fixture, api);
        let mut child = fixture.spawn_twogate("validate");
        wait_until("the last shard's request", || {
            (count_shard_requests(&fixture, api)[2] == 1).then_some(())
        });
        child.send_signal(Signal::KILL);
        drop(sender);
        child.wait();
        fixture.run_twogate("validate").assert_success();
        assert_eq!(count_shard_requests(&fixture, api), [1, 1, 2]);
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn fix_resumes_one_thread_and_lost_thread_starts_whole_review() {
    for api in APIS {
        let fixture = create_fixture(api);
        expect_passes(&fixture, api);
        fixture.run_twogate("validate").assert_success();

        edit_line(&fixture, PATHS[1], "first fix");
        fixture.run_twogate("validate").assert_success();
        assert_eq!(count_shard_requests(&fixture, api), [1, 2, 1]);
        let request = fixture.server.list_requests(api).pop().unwrap();
        assert!(request.contains("+b/two.txt line 50\n"));
        assert!(request.contains("-b/two.txt line 50\n+first fix\n"));

        fixture
            .run_shell("rm -r .git/twogate/reviewers")
            .assert_success();
        edit_line(&fixture, PATHS[1], "second fix");
        fixture.run_twogate("validate").assert_success();
        assert_eq!(count_shard_requests(&fixture, api), [1, 3, 1]);
        let request = fixture.server.list_requests(api).pop().unwrap();
        assert!(request.contains("+b/two.txt line 49\n+second fix\n"));
        assert!(!request.contains("first fix"));
    }
}
