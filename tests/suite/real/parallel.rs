//! Concurrent lanes with the real Codex, and commits with real Git LFS and SSH signing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::fixture::{Api, Expectation, Fixture, RealCliFixture, Reply, build_verdict, wait_until};

#[test]
#[ignore = "needs the real CLIs"]
fn three_lanes_write_concurrently_and_merge_without_further_model_calls() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file(
            "twogate.toml",
            "[[check]]\nname = 'unit'\nrun = 'test -f README.md'\n",
        )
        .commit_all("Check");
    fixture.add_remote();
    let lanes = ["a", "b", "c"];
    let started_turn_count = Arc::new(AtomicUsize::new(0));
    for lane in lanes {
        fixture.server.expect_codex(
            &format!("BRIEF-{lane}"),
            [Reply::text(&format!("PLAN-{lane}\n\nREADY: yes"))],
        );
        fixture
            .run_twogate(["plan", lane, "--worktree", "-m", &format!("BRIEF-{lane}")])
            .assert_success();
        fixture
            .run_twogate(["approve", lane, "plan"])
            .assert_success();
    }
    for lane in lanes {
        let started_turn_count = Arc::clone(&started_turn_count);
        let synchronized_reply = Reply::computed(move |_| {
            started_turn_count.fetch_add(1, Ordering::SeqCst);
            wait_until("all three turns", || {
                (started_turn_count.load(Ordering::SeqCst) == 3).then_some(())
            });
            Reply::shell(&format!("echo {lane} > {lane}.txt"))
        });
        fixture.server.expect_codex(
            &format!("PLAN-{lane}"),
            [synchronized_reply, Reply::text("Done.")],
        );
    }
    for turn in lanes.map(|lane| fixture.spawn_twogate(["impl", lane])) {
        turn.wait().assert_success();
    }
    for lane in lanes {
        fixture.server.expect_claude(
            "",
            [Reply::Answer(build_verdict(
                &[&format!("{lane}.txt")],
                &[],
                &[],
            ))],
        );
        fixture.run_twogate(["gate", lane]).assert_success();
    }

    let count_requests =
        || [Api::Codex, Api::Claude].map(|api| fixture.server.list_requests(api).len());
    let expected_counts = count_requests();
    for lane in lanes {
        fixture.run_twogate(["rebase", lane]).assert_success();
        fixture
            .run_twogate(["release", lane, "--commit"])
            .assert_success();
        fixture.run_git(["merge", "-q", "--ff-only", &format!("twogate/{lane}")]);
    }
    assert_eq!(count_requests(), expected_counts);
    assert_eq!(
        fixture.run_shell("cat a.txt b.txt c.txt").stdout,
        "a\nb\nc\n"
    );

    fixture.run_git("push -q origin main refs/twogate/receipts/*");
    fixture.run_git("clone -q ../origin.git ../ci");
    fixture.run_git("-C ../ci fetch -q origin refs/twogate/receipts/*:refs/twogate/receipts/*");
    fixture
        .run_shell("cd ../ci && twogate audit HEAD~3..")
        .assert_success()
        .assert_stdout_contains("lane c, written by codex, approved by claude");
    fixture
        .run_shell("cd ../ci && echo x >> b.txt && git commit -qam Unreviewed")
        .assert_success();
    fixture
        .run_shell("cd ../ci && twogate audit HEAD~4..")
        .assert_exit_code(1)
        .assert_stdout_contains("Unreviewed\n             b.txt");
}

#[test]
#[ignore = "needs git-lfs and ssh-keygen"]
fn release_commit_has_lfs_objects_and_valid_ssh_signature() {
    let fixture = Fixture::new();
    for tool in ["git-lfs", "ssh-keygen"] {
        fixture.install_program(tool, which::which(tool).unwrap());
    }
    fixture
        .run_shell(
            "git lfs install && git lfs track '*.bin' && ssh-keygen -q -t ed25519 -N '' -f ../key",
        )
        .assert_success();
    fixture.commit_all("Track");
    fixture.add_remote();
    fixture.write_file(
        "../signers",
        format!("ada@example.com {}", fixture.read_file("../key.pub")),
    );
    fixture.run_shell("git config commit.gpgSign true && git config gpg.format ssh && git config user.signingKey $PWD/../key")
        .assert_success();
    fixture.expect_codex(Expectation::plan("Add it."));
    fixture.expect_codex(Expectation::implement().write_file("big.bin", "payload\n"));
    fixture
        .run_shell("twogate plan a --worktree -m Add && twogate approve a plan && twogate impl a")
        .assert_success();
    fixture
        .run_shell("twogate show a diff && twogate approve a review")
        .assert_success();
    fixture
        .write_file("other.bin", "other\n")
        .commit_all("Main moves");
    fixture.run_shell(
        "twogate rebase a && twogate release a --commit && git merge -q twogate/a && twogate prune",
    )
    .assert_success();
    assert!(!fixture.path_exists("../repo.lanes/a"));
    fixture.run_git("-c gpg.ssh.allowedSignersFile=../signers verify-commit HEAD");
    assert!(
        fixture
            .run_git("show HEAD:big.bin")
            .contains("\noid sha256:")
    );
    fixture.run_git("push -q origin main refs/twogate/receipts/*");
    fixture.run_git("clone -q ../origin.git ../ci");
    assert_eq!(fixture.read_file("../ci/big.bin"), "payload\n");
}

#[test]
#[ignore = "needs the real CLIs"]
fn conflicting_lanes_land_with_sandboxed_fix_resolution_and_resumed_review() {
    let fixture = RealCliFixture::new();
    let fix = "sort -o CHANGES CHANGES; echo escaped >> notes; echo escaped > ../outside; true";
    let base = fixture
        .write_file(
            "twogate.toml",
            format!("[[fix]]\nname = 'sort'\nrun = '{fix}'\n"),
        )
        .write_file("CHANGES", "old\n")
        .commit_all("Configure");
    let build_approval = || [Reply::Answer(build_verdict(&["CHANGES"], &[], &[]))];
    for lane in ["a", "b"] {
        let brief = format!("BRIEF-{lane}");
        let edit = Reply::shell(&format!("echo {lane} >> CHANGES"));
        fixture
            .server
            .expect_codex(&brief, [edit, Reply::text("Done.")]);
        fixture.server.expect_claude("", build_approval());
        fixture
            .run_twogate([
                "run",
                lane,
                "--worktree",
                "--no-plan",
                "--setup",
                "touch notes",
                "-m",
                &brief,
            ])
            .assert_success();
    }
    let resolution = Reply::shell("sed -i '/^[<=>]/d' CHANGES");
    fixture.server.expect_codex(
        "both sides edited it",
        [resolution, Reply::text("Kept both.")],
    );
    fixture.server.expect_claude("BRIEF-b", build_approval());
    fixture.run_twogate("land a b --resolve").assert_success();
    let review = fixture.server.list_requests(Api::Claude).pop().unwrap();
    assert!(review.contains("now applies to another base"));
    assert_eq!(fixture.read_file("CHANGES"), "a\nb\nold\n");
    assert_eq!(fixture.read_file("../repo.lanes/b/notes"), "");
    assert!(!fixture.path_exists("../repo.lanes/outside"));
    fixture
        .run_twogate(["audit", &format!("{base}..main")])
        .assert_success();
}
