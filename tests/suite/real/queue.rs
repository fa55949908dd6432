//! A backlog with the real CLIs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::fixture::{Api, RealCliFixture, Reply, build_verdict, wait_until};

const CHECK: &str = r#"[[check]]
name = "unit"
run = "! grep '^<<<<<<<' CHANGELOG.md && for script in tests/*.sh; do sh $script || exit 1; done"
"#;

/// The name, the front matter, the writer's command and the changed paths of each brief.
const BRIEFS: [(&str, &str, &str, &[&str]); 5] = [
    (
        "trim",
        "",
        r#"echo 'trim() { echo $1; }' > trim.sh; echo '. ./trim.sh; [ "$(trim " a ")" = a ]' > tests/trim.sh"#,
        &["tests/trim.sh", "trim.sh"],
    ),
    (
        "slug",
        "---\nafter: [trim]\n---\n",
        r#"echo '. ./trim.sh; slug() { trim "$1" | tr " " -; }' > slug.sh; echo '. ./slug.sh; [ "$(slug " a b ")" = a-b ]' > tests/slug.sh"#,
        &["slug.sh", "tests/slug.sh"],
    ),
    (
        "upper",
        "",
        "echo 'upper() { tr a-z A-Z; }' > upper.sh; echo '- upper' >> CHANGELOG.md",
        &["CHANGELOG.md", "upper.sh"],
    ),
    (
        "lower",
        "",
        "echo 'lower() { tr A-Z a-z; }' > lower.sh; echo '- lower' >> CHANGELOG.md",
        &["CHANGELOG.md", "lower.sh"],
    ),
    (
        "readme",
        "",
        "echo 'String functions.' >> README.md",
        &["README.md"],
    ),
];

#[test]
#[ignore = "needs the real CLIs"]
fn five_briefs_with_dependency_and_conflict_land_on_one_audited_branch() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file("twogate.toml", CHECK)
        .write_file("CHANGELOG.md", "# Changes\n")
        .write_file("tests/readme.sh", "test -f README.md\n")
        .commit_all("Add a check");
    fixture.write_file("README.md", "An uncommitted edit\n");
    let server = &fixture.server;
    let resolution = r"printf '# Changes\n- lower\n- upper\n' > CHANGELOG.md";
    server.expect_codex(
        "Resolve each conflict",
        [Reply::shell(resolution), Reply::text("I kept both lines.")],
    );
    let plan_count = Arc::new(AtomicUsize::new(0));
    for (name, front_matter, command, paths) in BRIEFS {
        fixture.write_file(
            format!("briefs/{name}.md"),
            format!("{front_matter}BRIEF-{name}\n"),
        );
        let plan_count = Arc::clone(&plan_count);
        // The four independent lanes start from the same commit.
        let plan = Reply::computed(move |_| {
            plan_count.fetch_add(1, Ordering::SeqCst);
            wait_until("four planning turns", || {
                (plan_count.load(Ordering::SeqCst) >= 4).then_some(())
            });
            Reply::text(&format!("PLAN-{name}\n\nREADY: yes"))
        });
        let marker = format!("PLAN-{name}");
        server
            .expect_codex(&format!("BRIEF-{name}"), [plan])
            .expect_codex(&marker, [Reply::shell(command), Reply::text("Done.")])
            .expect_repeatedly(
                Api::Claude,
                &marker,
                Reply::Answer(build_verdict(paths, &[], &[])),
            );
    }
    let read_checkout = || {
        fixture
            .run_shell("git rev-parse HEAD && git status -sb && git diff")
            .stdout
    };
    let expected_checkout = read_checkout();

    fixture
        .run_shell("twogate queue briefs/*.md --detach")
        .assert_success();
    // One wait could exceed the fixture's timeout on a loaded machine.
    let mut outputs = (0..10).map(|_| fixture.run_twogate("wait --all --for 2m"));
    outputs
        .find(|output| !output.stdout.starts_with("still running"))
        .expect("the queue ends within 20 minutes")
        .assert_success()
        .assert_stdout_contains("5 of 5 briefs landed on twogate-queue")
        .assert_stdout_contains("I kept both lines.");
    assert_eq!(read_checkout(), expected_checkout);
    assert_eq!(server.list_requests(Api::Claude).len(), 5 * 2 + 1);
    assert_eq!(fixture.run_git("rev-list --count main..twogate-queue"), "5");
    fixture
        .run_twogate("audit main..twogate-queue")
        .assert_success();
    fixture.run_git("clone -q -b twogate-queue . ../clone");
    assert_eq!(
        fixture.read_file("../clone/CHANGELOG.md"),
        "# Changes\n- lower\n- upper\n"
    );
    fixture
        .run_shell("cd ../clone && sh tests/trim.sh && sh tests/slug.sh")
        .assert_success();
    fixture.run_twogate("prune").assert_success();
    assert_eq!(fixture.run_git("worktree list").lines().count(), 1);
}
