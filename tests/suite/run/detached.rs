//! `--detach`, `wait`, `cancel` and `log --follow`.

use super::{
    RUN, build_review, build_write_turn, expect_approved_plan, implement_lane, pass_plan_gate,
};
use crate::fixture::{Expectation, Fault, LaneFixture, Signal, wait_until};

#[test]
fn wait_reproduces_attached_output_and_exit_code() {
    let collect_outputs = |detach: bool| {
        let fixture = LaneFixture::named("auth");
        fixture
            .expect_codex(Expectation::plan("Write a.txt.").when_prompt_contains("From stdin"))
            .expect_claude(Expectation::approve(&[]))
            .expect_codex(build_write_turn("one\n"));
        fixture
            .expect_codex(build_review(&["Advice."], &[]))
            .expect_claude(build_review(&["Wrong."], &[]));
        fixture
            .expect_codex(Expectation::implement().fail_with(Fault::StreamTruncated))
            .expect_codex(build_write_turn("two\n"))
            .expect_codex(Expectation::implement().respond_with("Yes."));
        let commands = [
            "plan auth -",
            "gate auth",
            "wave auth",
            "review auth",
            "gate auth",
            "revise auth",
            "impl auth",
            "prompt auth Sure?",
            "run auth --max-rounds 1",
        ];
        commands.map(|command| {
            let flag = if detach { "--detach" } else { "" };
            let output = fixture
                .build_twogate(&format!("{command} {flag}"))
                .stdin("From stdin")
                .run();
            super::strip_padding(&if detach {
                output.assert_success();
                fixture.run_twogate("wait auth")
            } else {
                output
            })
        })
    };
    let attached = collect_outputs(false);
    assert_eq!(
        attached.each_ref().map(|text| &text[5..6]).concat(),
        "003014003",
        "{attached:#?}"
    );
    for (detached, attached) in std::iter::zip(collect_outputs(true), attached) {
        assert_eq!(detached, attached);
    }
}

#[test]
fn detached_run_survives_kill_of_caller_process_group() {
    let fixture = LaneFixture::named("auth");
    expect_approved_plan(&fixture)
        .expect_codex(build_write_turn("one\n").pause_at("writing"))
        .expect_claude(build_review(&[], &[]));
    let mut caller = fixture
        .build_command(
            "sh",
            [
                "-c",
                &format!("twogate {RUN} --detach && echo detached && sleep 600"),
            ],
        )
        .spawn();
    caller.wait_for_output("detached\n");
    fixture.wait_for_pause("writing");
    caller.send_group_signal(Signal::KILL);
    caller.wait();
    let mut waiter = fixture.spawn_twogate("wait auth");
    fixture
        .run_twogate("wait auth --for 0")
        .assert_exit_code(3)
        .assert_stdout_contains("still running");
    waiter.send_signal(Signal::KILL);
    assert_eq!(fixture.get_status()["state"], "running");
    fixture
        .run_twogate("run auth --detach")
        .assert_refused("another command is working on `auth`");
    fixture.resume_stub("writing");
    let first_output = fixture.run_twogate("wait auth").assert_success();
    assert_eq!(
        (
            fixture.run_twogate("wait auth").assert_success().stdout,
            &fixture.get_status()["state"]
        ),
        (first_output.stdout, &"released".into())
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces"]
fn detach_works_in_pid_namespace_without_session_leader() {
    let fixture = LaneFixture::named("auth");
    fixture.install_program("unshare", which::which("unshare").unwrap());
    pass_plan_gate(&fixture).expect_codex(build_write_turn("one\n"));
    let script =
        "echo session $(ps -o sid= -p $$) && twogate impl auth --detach && twogate wait auth";
    fixture
        .build_command(
            "unshare",
            [
                "--map-root-user",
                "--pid",
                "--fork",
                "--mount-proc",
                "sh",
                "-c",
                script,
            ],
        )
        .run()
        .assert_success()
        .assert_stdout_contains("session 0\n");
    assert_eq!(fixture.read_file("a.txt"), "one\n");
}

#[test]
fn job_output_counts_as_shown_only_after_wait() {
    let fixture = LaneFixture::named("auth");
    fixture
        .expect_codex(Expectation::plan("Write a.txt."))
        .run_twogate("plan auth -m 'Add a.txt' --detach")
        .assert_success();
    wait_until("the plan to be stored", || {
        (fixture.get_status()["state"] == "plan-review").then_some(())
    });
    fixture
        .run_twogate("approve auth plan")
        .assert_refused("has not been shown");
    fixture
        .run_twogate("wait auth")
        .assert_success()
        .assert_stdout_contains("Write a.txt.");
    fixture.run_twogate("approve auth plan").assert_success();
}

#[test]
fn cancel_kills_job_processes_and_lane_can_resume() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture)
        .expect_codex(build_write_turn("half\n").fork_setsid().hang())
        .run_twogate("impl auth --detach")
        .assert_success();
    fixture.wait_for_pause("hang");
    fixture.run_twogate("cancel auth").assert_success();
    assert_eq!(
        (fixture.list_running_stubs(), &fixture.get_status()["state"]),
        (vec![], &"interrupted".into())
    );
    fixture.run_twogate("wait auth").assert_exit_code(143);
    fixture
        .expect_codex(build_write_turn("whole\n"))
        .run_twogate("impl auth")
        .assert_success();
    assert!(
        !fixture
            .run_twogate("wait auth")
            .assert_success()
            .stderr
            .contains("interrupted"),
        "`wait` must not report the cancelled job"
    );
}

#[test]
fn killed_job_is_reported_and_cancel_kills_orphans() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture)
        .expect_codex(
            build_write_turn("half\n")
                .run_shell("ps -o ppid= -p $PPID > ../job")
                .hang(),
        )
        .run_twogate("impl auth --detach")
        .assert_success();
    fixture.wait_for_pause("hang");
    let job_pid =
        rustix::process::Pid::from_raw(fixture.read_file("../job").trim().parse().unwrap())
            .unwrap();
    rustix::process::kill_process(job_pid, Signal::KILL).unwrap();
    wait_until("the job to exit", || {
        (fixture.get_status()["state"] == "interrupted").then_some(())
    });
    fixture.run_twogate("wait auth --for 0").assert_exit_code(3);
    fixture.run_twogate("cancel auth").assert_success();
    assert_eq!(fixture.list_running_stubs(), [] as [u32; 0]);
    fixture
        .run_twogate("wait auth")
        .assert_exit_code(143)
        .assert_stderr_contains("killed");
}

#[test]
fn cancel_stops_queued_command_but_not_other_lane_writer() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture)
        .expect_codex(Expectation::plan("Write b.txt."))
        .run_twogate("plan other -m 'Add b.txt'")
        .assert_success();
    fixture.run_twogate("approve other plan").assert_success();
    let other_writer = fixture
        .expect_codex(
            Expectation::implement()
                .write_file("b.txt", "b\n")
                .pause_at("other"),
        )
        .spawn_twogate("impl other");
    fixture.wait_for_pause("other");
    let queued = fixture.spawn_twogate("impl auth");
    queued.wait_for_output("waiting for");
    fixture.run_twogate("cancel auth").assert_success();
    queued.wait().assert_exit_code(143);
    fixture.resume_stub("other");
    other_writer.wait().assert_success();
}

#[test]
fn wait_blocks_on_other_writer_after_job_was_collected() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture)
        .expect_codex(build_write_turn("one\n"))
        .run_twogate("impl auth --detach")
        .assert_success();
    fixture.run_twogate("wait auth").assert_success();
    fixture
        .expect_codex(Expectation::plan("Look."))
        .run_twogate("plan other -m 'Look around'")
        .assert_success();
    fixture.run_twogate("approve other plan").assert_success();
    let other_writer = fixture
        .expect_codex(Expectation::implement().pause_at("other"))
        .spawn_twogate("impl other");
    fixture.wait_for_pause("other");
    fixture
        .run_twogate("approve auth review")
        .assert_refused("twogate wait auth");
    fixture.run_twogate("wait auth --for 0").assert_exit_code(3);
    fixture.resume_stub("other");
    other_writer.wait().assert_success();
}

#[test]
fn log_follow_streams_actions_until_run_exits() {
    let fixture = LaneFixture::named("auth");
    expect_approved_plan(&fixture)
        .expect_codex(
            Expectation::implement()
                .run_shell("echo one > a.txt")
                .pause_at("writing"),
        )
        .expect_claude(build_review(&[], &[]));
    fixture
        .run_twogate(&format!("{RUN} --detach"))
        .assert_success();
    let follower = fixture.spawn_twogate("log auth --follow");
    follower.wait_for_output("$ echo one > a.txt");
    fixture.resume_stub("writing");
    follower
        .wait()
        .assert_success()
        .assert_stdout_contains("Released");
}

#[test]
fn wait_reports_json_output_and_invalid_jobs_are_refused() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture)
        .expect_claude(build_review(&["Wrong."], &[]))
        .run_twogate("gate auth --json --detach")
        .assert_success()
        .parse_json();
    assert_eq!(
        fixture
            .run_twogate("wait auth")
            .assert_exit_code(1)
            .parse_json()["verdict"],
        "revise"
    );
    for command in ["wait nothing", "cancel nothing", "impl nothing --detach"] {
        fixture
            .run_twogate(command)
            .assert_refused("there is no lane `nothing`");
    }
    fixture
        .run_twogate("plan new missing.md --detach")
        .assert_refused("missing.md");
}

#[test]
fn twenty_concurrent_jobs_retain_separate_records() {
    let fixture = LaneFixture::named("auth");
    fixture.expect_codex(
        Expectation::plan("")
            .respond_with_output_of("grep -o 'brief-[0-9]*'; echo 'READY: yes'")
            .times(20),
    );
    let callers: Vec<_> = (0..20)
        .map(|index| fixture.spawn_twogate(&format!("plan lane{index} -m brief-{index} --detach")))
        .collect();
    for (index, caller) in callers.into_iter().enumerate() {
        caller.wait().assert_success();
        fixture
            .run_twogate(&format!("wait lane{index}"))
            .assert_success()
            .assert_stdout_contains(&format!("brief-{index}\n"));
    }
    assert_eq!(
        fixture.run_twogate("status --json").parse_json()["lanes"]
            .as_array()
            .unwrap()
            .len(),
        20
    );
}
