//! A checkout of an upstream repository, which the real CLIs review against the loopback server.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fixture::{Api, RealCliFixture, Reply, Request};

pub const APIS: [Api; 2] = [Api::Codex, Api::Claude];

/// How the model replies to every request.
#[derive(Clone, Default)]
pub struct ModelBehavior {
    pub latency: Duration,
    /// The file in which it reports one finding, which does not block.
    pub finding_path: Option<String>,
    reviewed_paths: Vec<String>,
}

pub struct Checkout {
    pub fixture: RealCliFixture,
    /// The upstream repository's `HEAD`.
    pub head: String,
    behavior: Arc<Mutex<ModelBehavior>>,
}

/// One run of `validate`.
pub struct Run {
    pub report: Value,
    pub duration: Duration,
    pub requests: Vec<Request>,
}

impl Checkout {
    /// Borrows the objects of the repository at `source`, which is only read.
    pub fn new(source: &Path) -> Self {
        let fixture = RealCliFixture::new();
        let head = crate::repository::borrow_objects(&fixture, source);
        let behavior = Arc::<Mutex<ModelBehavior>>::default();
        for api in APIS {
            let behavior = Arc::clone(&behavior);
            let reply = Reply::computed(move |request| {
                let mut behavior = behavior.lock().unwrap().clone();
                if let Some(paths) = find_shard_path_numbers(request) {
                    behavior.reviewed_paths = paths;
                }
                std::thread::sleep(behavior.latency);
                Reply::Answer(behavior.build_review())
            });
            fixture.server.expect_repeatedly(api, "", reply);
        }
        Self {
            fixture,
            head,
            behavior,
        }
    }

    /// Checks out `commit` on the new branch `branch`, with `main` at `base`.
    pub fn start_branch(&self, branch: &str, base: &str, commit: &str) {
        self.fixture
            .run_git(["switch", "-qf", "-c", branch, commit]);
        self.fixture.run_git("clean -qfdx");
        self.fixture.run_git(["branch", "-f", "main", base]);
        self.set_behavior(Duration::ZERO, None);
    }

    pub fn set_behavior(&self, latency: Duration, finding_path: Option<&str>) {
        let mut behavior = self.behavior.lock().unwrap();
        behavior.latency = latency;
        behavior.finding_path = finding_path.map(str::to_owned);
    }

    /// Lists the paths that differ from `main`, in the output of `git diff` with `options`.
    pub fn list_changed_paths(&self, options: &str) -> Vec<String> {
        let output = self
            .fixture
            .run_git(format!("diff -z --name-only {options} main").as_str());
        output.split_terminator('\0').map(str::to_owned).collect()
    }

    pub fn append_line(&self, path: &str) {
        let text = self.fixture.read_file(path);
        self.fixture.write_file(path, text + "// One more line.\n");
    }

    /// Runs `validate` with `options`, and asserts that it passes.
    pub fn validate(&self, options: &str) -> Run {
        self.behavior.lock().unwrap().reviewed_paths = self.list_changed_paths("--no-renames");
        let server = &self.fixture.server;
        let previous_counts = APIS.map(|api| server.list_requests(api).len());
        let command_line = format!("twogate validate --base main --json {options}");
        let start_time = Instant::now();
        let child = crate::measure::spawn_command(&self.fixture, &command_line, "");
        let output = child.wait_with_output().unwrap();
        let duration = start_time.elapsed();
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "{command_line}\n{stdout}{stderr}");
        let requests = std::iter::zip(APIS, previous_counts)
            .flat_map(|(api, count)| server.list_requests(api).into_iter().skip(count));
        Run {
            report: serde_json::from_str(&stdout).unwrap(),
            duration,
            requests: requests.collect(),
        }
    }
}

/// The numbers of the paths that the prompt of a shard asks for.
fn find_shard_path_numbers(request: &Request) -> Option<Vec<String>> {
    let prompt = request.get_prompt();
    let (_, section) = prompt.split_once("===== BEGIN SHARD PATHS")?;
    let lines = section.lines().skip(1);
    let paths = lines.take_while(|line| !line.starts_with("===== END"));
    let numbers = paths.filter_map(|line| Some(line.split_once(' ')?.0));
    Some(numbers.map(str::to_owned).collect())
}

impl ModelBehavior {
    fn build_review(&self) -> Value {
        let build_finding = |path| {
            let summary = "The count is off by one when the list is empty. Start from zero.";
            json!({"file": path, "line": 1, "severity": "PLAUSIBLE P2 quality", "summary": summary})
        };
        json!({
            "pass": true,
            "findings": Vec::from_iter(self.finding_path.as_ref().map(build_finding)),
            "detail": "Read it all.",
            "reviewed_paths": self.reviewed_paths,
        })
    }
}

impl Run {
    pub fn list_requests(&self, api: Api) -> Vec<&Request> {
        self.requests
            .iter()
            .filter(|request| request.api == api)
            .collect()
    }

    /// The total size of the bodies of the requests to `api`.
    pub fn count_bytes(&self, api: Api) -> usize {
        let requests = self.list_requests(api).into_iter();
        requests.map(|request| request.body.to_string().len()).sum()
    }

    pub fn format_cost(&self) -> String {
        let byte_count: usize = APIS.map(|api| self.count_bytes(api)).iter().sum();
        format!(
            "{} calls, {}",
            self.requests.len(),
            format_kilobytes(byte_count)
        )
    }
}

#[expect(clippy::cast_precision_loss, reason = "the result has one decimal")]
pub fn format_kilobytes(byte_count: usize) -> String {
    format!("{:.1} kB", byte_count as f64 / 1000.0)
}
