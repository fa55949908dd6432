//! After any edits, the cached tree equals the one that git computes without a cache.

use proptest::prelude::*;
use proptest::sample::select;

use super::TestRepo;

const PATHS: &[&str] = &["a", "c", "d", "d/b", "d/c", "d/e", "d/e/f", "g", "g/b"];

/// `$p` and `$q` are paths, `$n` is a digit, and `clear_path` prepares a path for a new file.
const EDITS: &[&str] = &[
    "clear_path $p; echo on$n >$p",
    "clear_path $p; echo on$n >~/saved; mv ~/saved $p",
    r"clear_path $p; printf 'x\r\nsecret\r\n' >$p",
    "clear_path $p; : >$p",
    "touch -r $p ~/time; clear_path $p; echo on$n >$p; touch -r ~/time $p",
    "rm -rf $p",
    "clear_path $p; mkdir $p",
    "mv $p ~/moved; clear_path $q; mv ~/moved $q",
    "mv $p ~/moved; mv $q $p; mv ~/moved $q",
    "chmod +x $p",
    "test -f $p && chmod -x $p",
    // No loops of links: git keeps a file beyond one, because it fails to see that the file is
    // gone.
    "clear_path $p; ln -s missing$n $p",
    "mkdir -p ~/linked; echo two >~/linked/b; clear_path $p; ln -s ~/linked $p",
    "clear_path $p; ln $q $p",
    "echo $p >.gitignore",
    r"printf '%s\n' '*' '!b' >d/.gitignore",
    "echo $p/ >.git/info/exclude",
    "echo $p >~/ignore; git config core.excludesFile '~/ignore'",
    "rm -f .gitignore d/.gitignore .git/info/exclude ~/ignore",
    "echo '* text=auto' >.gitattributes",
    "echo '* filter=drop' >d/.gitattributes",
    "echo \"$p filter=drop\" >.git/info/attributes",
    "rm -f .gitattributes d/.gitattributes .git/info/attributes",
    "git config filter.drop.clean \"sed -e /secret/d -e /$n/d\"",
    "git config core.autocrlf input",
    "git config core.trustctime false; git config core.checkStat minimal",
    "git config core.fileMode false",
    "git config core.fileMode true",
    "git config core.untrackedCache true; git config core.splitIndex true; git status",
    r#"git config core.fsmonitor "printf 'token\0' #"; git status"#,
    "git add -f $p",
    "git add -N $p",
    "git update-index --chmod=+x $p",
    "git rm -rf --cached $p",
    "git add -A; git commit -m next",
    "git reset --hard",
    "git stash -u",
];

const PRELUDE: &str = r"clear_path() { d=$(dirname $1); for u in $(dirname $d) $d; do
    { [ -d $u ] && [ ! -L $u ]; } || { rm -f $u; mkdir $u; }; done; rm -rf $1; }; rm -rf ~/moved; set +e";

#[derive(Debug, Clone)]
enum Step {
    Shell(String),
    /// Runs in this process, so that it can be in the same clock tick as the preceding snapshot.
    InPlaceEdit(&'static str, u8),
}

fn generate_step() -> impl Strategy<Value = Step> {
    let shell = (select(EDITS), select(PATHS), select(PATHS), 0..3);
    prop_oneof![
        5 => shell.prop_map(|(edit, path, other_path, digit)| {
            Step::Shell(format!("p={path} q={other_path} n={digit}; {edit}"))
        }),
        1 => (select(PATHS), b'A'..=b'C').prop_map(|(path, byte)| Step::InPlaceEdit(path, byte)),
    ]
}

proptest! {
    #![proptest_config(super::cases(4))]

    #[test]
    fn cached_tree_equals_uncached_tree_after_random_edits(
        steps in prop::collection::vec(
            (generate_step(), any::<bool>(), prop::sample::subsequence(PATHS, 0..2)),
            10..25,
        ),
    ) {
        let fixture = TestRepo::new();
        for (step, waits_for_tick, exclusions) in steps {
            match step {
                Step::Shell(edit) => {
                    fixture.run_shell(&format!("{PRELUDE}; {edit}; true"));
                }
                Step::InPlaceEdit(path, byte) if fixture.get_path(path).is_file() => {
                    fixture.edit_preserving_mtime(path, b'Z');
                    fixture.snapshot_tree();
                    fixture.edit_preserving_mtime(path, byte);
                }
                Step::InPlaceEdit(..) => {}
            }
            if waits_for_tick {
                fixture.wait_for_clock_tick();
            }
            let cached = fixture.snapshot_tree_excluding(&exclusions);
            let expected = fixture.compute_expected_tree(&exclusions);
            let stores = "GIT_ALTERNATE_OBJECT_DIRECTORIES=~/objects:.git/twogate/objects";
            let diff_script =
                format!("{stores} git diff-tree -p {expected} {cached}; git ls-files -sv");
            prop_assert_eq!(&cached, &expected, "{}", fixture.run_shell(&diff_script));
            prop_assert_eq!(&cached, &fixture.snapshot_tree_excluding(&exclusions));
        }
    }
}
