//! Random sequences on the real binary, real git and the stubs. Printed commands are run verbatim.

use serde_json::Value;
use twogate::model::Gate;

use super::model::actions::{Action, ProviderBehavior};
use super::model::checker::{ModelChecker, SystemUnderTest, read_seed_range};
use super::model::git::{FAILING_CONTENT, FILE_NAMES, Files, INITIAL_FILES};
use super::model::oracle::{ActionResult, CallRole, ObservedState};
use crate::fixture::{
    Call, CallKind, CommandOutput, Expectation, Fault, Fixture, Signal, build_verdict, wait_until,
};

const USER_ACTIONS: &str = include_str!("user_actions.sh");
/// The content of a file that does not parse as a number, such as one with conflict markers.
const UNPARSABLE_CONTENT: u16 = 99;

struct BinarySystem {
    fixture: Fixture,
    action_count: usize,
    /// The command in the hint, if the last action was refused for an unhashable path. Before the
    /// first write, `status` does not scan the worktree and cannot print it.
    repair_command: Option<String>,
}

impl SystemUnderTest for BinarySystem {
    fn new() -> Self {
        let fixture = Fixture::new();
        for (name, content) in FILE_NAMES.into_iter().zip(INITIAL_FILES) {
            fixture.write_file(name, format!("{content}\n"));
        }
        fixture.write_file(
            "twogate.toml",
            format!("[[check]]\nname = 'unit'\nrun = '! grep -qsx {FAILING_CONTENT} a b c'\n"),
        );
        fixture.commit_all("Add the files");
        fixture.add_remote();
        let script = "git clone -q ../origin.git ../upstream \
            && mkdir -p .git/info && rm -f .git/info/exclude";
        fixture.run_shell(script).assert_success();
        fixture.set_env("PLAN", "/nonexistent");
        Self {
            fixture,
            action_count: 0,
            repair_command: None,
        }
    }

    fn execute_action(&mut self, action: &Action) -> ActionResult {
        self.action_count += 1;
        let earlier_call_count = self.fixture.list_calls().len();
        let output = if action.is_twogate_command() {
            self.run_twogate_command(action)
        } else {
            self.fixture
                .run_shell(&format!("{USER_ACTIONS}\n{}", action.command_line))
        };
        self.repair_command = if output.stderr.contains("cannot be trusted") {
            output.stderr.rsplit('`').nth(1).map(str::to_owned)
        } else {
            None
        };
        let error_message = if output.exit_code == 0 {
            String::new()
        } else {
            output.stderr.replace('\n', " | ")
        };
        let calls = self.fixture.list_calls();
        ActionResult {
            exit_code: (output.exit_code >= 0).then_some(output.exit_code),
            calls: calls[earlier_call_count..]
                .iter()
                .map(classify_call)
                .collect(),
            error_message,
        }
    }

    fn observe_state(&mut self) -> ObservedState {
        let fixture = &self.fixture;
        let output = fixture.run_twogate("status x --json");
        let status = if output.exit_code == 2 {
            Value::Null
        } else {
            output.parse_json()["lanes"][0].take()
        };
        let plan_path = status["plan_path"].as_str();
        if let Some(path) = plan_path {
            fixture.set_env("PLAN", path);
        }
        let lane = fixture.replay_lane("x");
        let base = lane
            .work
            .as_ref()
            .map(|work| work.base.commit.as_ref().unwrap().to_string());
        let unpushed_commits = fixture.run_git([
            "rev-list",
            "HEAD",
            "--not",
            "--remotes",
            base.as_deref().unwrap_or("HEAD"),
        ]);
        let open_findings = [Gate::Plan, Gate::Review]
            .into_iter()
            .flat_map(|gate| lane.list_open_findings(gate));
        let next_command = if status.is_null() {
            Some("twogate plan x -m Brief".to_owned())
        } else {
            self.repair_command
                .clone()
                .or(status["next"].as_str().map(str::to_owned))
        };
        ObservedState {
            plan: plan_path.and_then(|path| std::fs::read_to_string(path).ok()),
            files: self.read_worktree_files(),
            head: self.read_commit_files("HEAD"),
            fork_point: self.read_commit_files(&fixture.run_git("merge-base HEAD origin/main")),
            unpushed_commits: unpushed_commits
                .lines()
                .map(|id| {
                    (
                        self.read_commit_files(&format!("{id}^")),
                        self.read_commit_files(id),
                    )
                })
                .collect(),
            has_exclude_file: fixture.path_exists(".git/info/exclude"),
            base: base.map(|base| self.read_commit_files(&base)),
            is_closed: !lane.is_open(),
            open_findings: open_findings
                .map(|finding| (finding.id.to_string(), finding.is_check()))
                .collect(),
            next_command,
        }
    }
}

impl BinarySystem {
    /// Runs the command until it exits or a stub blocks, and then kills it and the stubs.
    fn run_twogate_command(&self, action: &Action) -> CommandOutput {
        self.expect_calls(action);
        let fixture = &self.fixture;
        let script = format!("exec {}", action.command_line);
        let mut child = fixture.build_command("sh", ["-c", &script]).spawn();
        wait_until(&action.command_line, || {
            (!child.is_running() || !fixture.list_paused_stubs("hang").is_empty()).then_some(())
        });
        child.send_signal(Signal::KILL);
        let output = child.wait();
        fixture.kill_stubs();
        fixture.clear_expectations();
        output
    }

    /// Sets up both stubs for every call that `action` can make.
    fn expect_calls(&self, action: &Action) {
        let plan = format!("Plan {}", self.action_count);
        let mut write = Expectation::implement();
        for (name, edit) in FILE_NAMES.into_iter().zip(action.edits) {
            write = match edit {
                Some(0) => write.run_shell(&format!("rm -f {name}")),
                Some(content) => write.write_file(name, &format!("{content}\n")),
                None => write,
            };
        }
        let finding_ids: Vec<_> = (1..50).map(|number| format!("F{number}")).collect();
        let finding_ids: Vec<_> = finding_ids.iter().map(String::as_str).collect();
        let review = Expectation::answer(match action.behavior {
            ProviderBehavior::Reject => build_verdict(&FILE_NAMES, &["It is wrong."], &[]),
            ProviderBehavior::ApproveWithoutResolving => build_verdict(&FILE_NAMES, &[], &[]),
            _ => build_verdict(&FILE_NAMES, &[], &finding_ids),
        });
        for (program, expectation) in [
            ("codex", Expectation::plan(&plan)),
            ("codex", Expectation::replan(&plan)),
            ("codex", write),
            ("codex", review.clone()),
            ("claude", review),
        ] {
            let expectation = match action.behavior {
                ProviderBehavior::Fail => expectation.fail_with(Fault::StreamTruncated),
                ProviderBehavior::Killed => expectation.hang(),
                ProviderBehavior::RateLimited => {
                    let fault = Fault::Api(429, "rate limit: try again in 0s".into());
                    self.fixture
                        .expect_call(program, expectation.clone().fail_with(fault));
                    expectation
                }
                _ => expectation,
            };
            self.fixture.expect_call(program, expectation.always());
        }
        self.fixture
            .set_env("CL_MAX_RETRIES", "1")
            .set_env("CL_RETRY_DELAY", "1ms");
        // A disallowed sandbox mode stops every turn before it starts, and no check.
        let requirements = if action.behavior == ProviderBehavior::Unavailable {
            "allowed_sandbox_modes = []"
        } else {
            ""
        };
        self.fixture
            .write_system_config("codex/requirements.toml", requirements);
    }

    fn read_worktree_files(&self) -> Files {
        FILE_NAMES.map(|name| {
            if self.fixture.path_exists(name) {
                self.fixture
                    .read_file(name)
                    .trim()
                    .parse()
                    .unwrap_or(UNPARSABLE_CONTENT)
            } else {
                0
            }
        })
    }

    fn read_commit_files(&self, commit: &str) -> Files {
        let arguments = ["grep", ".", commit, "--", "a", "b", "c"];
        let stdout = self.fixture.build_command("git", arguments).run().stdout;
        FILE_NAMES.map(|name| {
            let prefix = format!("{commit}:{name}:");
            let content = stdout.lines().find_map(|line| line.strip_prefix(&prefix));
            content.map_or(0, |text| text.parse().unwrap_or(UNPARSABLE_CONTENT))
        })
    }
}

fn classify_call(call: &Call) -> CallRole {
    match call.kind {
        CallKind::Implement => CallRole::Writer,
        CallKind::Verify if call.prompt.contains("diff --git") => CallRole::DiffReviewer,
        CallKind::Verify => CallRole::PlanReviewer,
        _ => CallRole::Planner,
    }
}

#[test]
fn binary_releases_only_approved_work_and_next_commands_reach_release() {
    for seed in read_seed_range("TWOGATE_END_TO_END_SEEDS", 3) {
        let mut checker = ModelChecker::<BinarySystem>::new();
        let mut rng = fastrand::Rng::with_seed(seed);
        let result = (0..rng.u8(10..40)).try_for_each(|_| checker.apply_random_action(&mut rng));
        if let Err(violation) = result.and_then(|()| checker.run_next_commands()) {
            panic!(
                "seed {seed}: {violation}\n{}",
                checker.shrink_failure(violation)
            );
        }
    }
}
