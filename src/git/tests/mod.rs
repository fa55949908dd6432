//! Tests against the real git, in temporary repositories.

mod caching;
mod case;
mod diffs;
mod discovery;
mod random_edits;
mod rendering;
mod trees;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use super::Repo;
use super::stat::FsTimestamp;
use crate::Context;
use crate::model::{RepoPath, TreeId, UnhashableReason};

/// A repository at `repo` in a directory that is also the home.
struct TestRepo {
    home_dir: tempfile::TempDir,
    context: Context,
}

impl TestRepo {
    /// Creates a repository with `a` and `d/b` committed.
    fn new() -> Self {
        Self::from_script(
            "git init -qb main; mkdir d; echo one >a; echo two >d/b; git add -A; git commit -qm first",
        )
    }

    fn from_script(script: &str) -> Self {
        let home_dir = tempfile::tempdir().unwrap();
        let home = home_dir.path().canonicalize().unwrap();
        std::fs::create_dir(home.join("repo")).unwrap();
        let config = "[user]\nname=T\nemail=t@example.com\n[protocol \"file\"]\nallow=always\n[gc]\nauto=0\n";
        std::fs::write(home.join(".gitconfig"), config).unwrap();
        let path = std::env::var_os("PATH").unwrap();
        let env = [
            ("HOME", home.clone().into()),
            ("PATH", path),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        // These filters log and interfere with git, which they could not do from a sandbox.
        let env = env
            .into_iter()
            .chain([("CL_TRUSTED_DRIVERS", "log,modify,kill".into())]);
        let fixture = Self {
            context: Context::new(home.join("repo"), env.collect()),
            home_dir,
        };
        fixture.run_shell(script);
        fixture
    }

    fn get_path(&self, name: &str) -> PathBuf {
        self.context.cwd.join(name)
    }

    #[track_caller]
    fn run_shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(&self.context.cwd)
            .env_clear()
            .envs(self.context.env.iter());
        let output = shell.output().unwrap();
        assert!(
            output.status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    fn open_repo(&self) -> Repo {
        Repo::discover(&self.context).unwrap()
    }

    #[track_caller]
    fn snapshot_tree(&self) -> TreeId {
        self.snapshot_tree_excluding(&[])
    }

    #[track_caller]
    fn snapshot_tree_excluding(&self, exclusions: &[&str]) -> TreeId {
        self.open_repo()
            .take_snapshot(&build_path_set(exclusions))
            .unwrap()
            .unwrap()
            .tree
    }

    /// The paths that differ between HEAD and the worktree.
    #[track_caller]
    fn list_changed_paths(&self) -> Vec<String> {
        let repo = self.open_repo();
        let change = repo
            .diff_trees(&repo.read_head().unwrap().tree, &self.snapshot_tree())
            .unwrap();
        change.paths().map(ToString::to_string).collect()
    }

    #[track_caller]
    fn assert_unhashable(&self, expected_reason: UnhashableReason, path: &str) {
        let unhashable = self
            .open_repo()
            .take_snapshot(&build_path_set(&[]))
            .unwrap()
            .unwrap_err();
        assert_eq!(unhashable.reason, expected_reason);
        assert_eq!(unhashable.paths, [RepoPath::new(path)]);
    }

    /// Runs `git add -A` on an index that has the real one's entries and none of its stat data.
    fn compute_expected_tree(&self, exclusions: &[&str]) -> TreeId {
        let untracked = self.open_repo().list_untracked().unwrap();
        let exclusions = exclusions
            .iter()
            .filter(|path| untracked.contains(&RepoPath::new(**path)));
        let script = format!(
            "git ls-files -sz >~/entries; rm -f ~/index; mkdir -p ~/objects
             export GIT_CONFIG_PARAMETERS=\"'core.fsmonitor=false' 'core.splitIndex=false'\"
             export GIT_INDEX_FILE=~/index GIT_OBJECT_DIRECTORY=~/objects GIT_ALTERNATE_OBJECT_DIRECTORIES=.git/objects
             git update-index -z --index-info <~/entries
             for f in .gitattributes d/.gitattributes; do [ -f $f ] || git update-index --force-remove $f; done
             git add -A; git update-index --force-remove {}; git write-tree",
            exclusions.copied().collect::<Vec<_>>().join(" ")
        );
        self.run_shell(&script).parse().unwrap()
    }

    /// Changes a file's first byte in place, and restores its mtime.
    fn edit_preserving_mtime(&self, name: &str, byte: u8) {
        let mut file = File::options()
            .write(true)
            .open(self.get_path(name))
            .unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        file.write_all(&[byte]).unwrap();
        file.set_modified(modified).unwrap();
    }

    /// Waits for the file system's clock to tick, so that earlier writes can be cached.
    fn wait_for_clock_tick(&self) {
        let probe = self.home_dir.path().join("probe");
        std::fs::write(&probe, "x").unwrap();
        let probe_stat = rustix::fs::stat(&probe).unwrap();
        while !FsTimestamp::read(&probe)
            .unwrap()
            .is_newer_than(&probe_stat)
        {
            std::thread::yield_now();
        }
    }
}

fn build_path_set(names: &[&str]) -> BTreeSet<RepoPath> {
    names.iter().map(|name| RepoPath::new(*name)).collect()
}

/// Limits a test to `case_count` cases, since each starts many processes. `PROPTEST_CASES`
/// overrides it.
pub fn cases(case_count: u32) -> proptest::test_runner::Config {
    let default = proptest::test_runner::Config::default();
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() {
        default.cases
    } else {
        case_count
    };
    proptest::test_runner::Config {
        cases,
        failure_persistence: None,
        max_shrink_iters: 100,
        ..default
    }
}
