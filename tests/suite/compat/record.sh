#!/usr/bin/env bash
# Records v0.1.0.tar.gz: a repository with the state that commit bf2abf8 wrote, and that binary's
# `--json` output. The archive is frozen. Copy this script to record another release.
#
# usage: record.sh BINARY_DIR ARCHIVE    BINARY_DIR has twogate and the stubs, built from bf2abf8.
set -euo pipefail

binary_dir=$(cd "$1" && pwd)
archive=$(realpath "$2")
# The recorded output contains these paths, so they are fixed. `mkdir` fails if one is in use.
mkdir /tmp/repo /tmp/repo.lanes /tmp/repo.output /tmp/repo.stubs
trap 'cd /; rm -rf /tmp/repo /tmp/repo.lanes /tmp/repo.output /tmp/repo.stubs' EXIT
stubs=/tmp/repo.stubs
mkdir "$stubs"/{bin,home,cues}
cp "$binary_dir/twogate" "$stubs/bin/twogate"
cp "$binary_dir/stub-codex" "$stubs/codex"
# Without its interpreter, this wrapper passes the cached capability probe, and then fails to start.
ln -s /bin/sh "$stubs/sh"
printf '#!%s/sh\nexec %s/codex "$@"\n' "$stubs" "$stubs" >"$stubs/bin/codex"
chmod +x "$stubs/bin/codex"
cp "$binary_dir/stub-claude" "$stubs/bin/claude"
printf '[user]\nname = Ada\nemail = ada@example.com\n' >"$stubs/home/.gitconfig"
cd /tmp/repo

run_isolated() {
    timeout 60 env -i PATH="$stubs/bin:/usr/local/bin:/usr/bin:/bin" HOME="$stubs/home" TZ=UTC \
        GIT_CONFIG_NOSYSTEM=1 STUB_STAGE="$stubs" "$@" </dev/null
}

# assert_exit_code CODE COMMAND...
assert_exit_code() {
    local expected=$1 actual=0
    shift
    echo "\$ $*" >&2
    run_isolated "$@" || actual=$?
    ((actual == expected)) || { echo "expected exit code $expected, got $actual" >&2; exit 1; }
}

run() { assert_exit_code 0 "$@"; }

# expect_call PROGRAM KIND ENDING_JSON [STEPS_JSON]
expectation_index=100
expect_call() {
    expectation_index=$((expectation_index + 1))
    printf '{"program": "%s", "kind": "%s", "times": 1, "usage": [900, 300, 50], "ending": %s, "steps": [%s]}' \
        "$1" "$2" "$3" "${4-}" >"$stubs/cues/$expectation_index.json"
}

expect_plan() { expect_call codex plan '{"says": "# Add a file\n\n1. Write '"$1"'.\n\nREADY: yes"}'; }

# expect_write PATH CONTENT
expect_write() { expect_call codex implement '{"says": "Done."}' '{"write": ["'"$1"'", "'"$2"'\n"]}'; }

# expect_verdict PROGRAM VERDICT PATH [BLOCKING_JSON [SETTLED_JSON]]
expect_verdict() {
    local response='{"verdict": "'$2'", "summary": "Reviewed.", "blocking": ['${4-}'], "settled": ['${5-}'],'
    response+=' "plan_deviations": [], "nits": ["Add a comment."], "reviewed_paths": ["'$3'"]}'
    expect_call "$1" verify '{"says": "'"${response//\"/\\\"}"'"}'
}

format_issue() { printf '{"where": "%s:1", "issue": "The text is a draft.", "fix": "Finish it."}' "$1"; }

# create_planned_lane LANE [PLAN_FLAG...]
create_planned_lane() {
    expect_plan "$1.txt"
    run twogate plan "$1" -m "Add $1.txt" "${@:2}"
    run twogate approve "$1" plan "The plan is complete."
}

echo 'An example.' >README.md
echo '*.log' >.gitignore
printf '[[check]]\nname = "lint"\nrun = "! grep -s BROKEN *.txt"\n' >twogate.toml
run git init -q -b main --template=
run git add .
run git commit -qm 'Create the repository'
run git tag initial

# A managed worktree with a setup command; a rebase that transfers the approval; `prune`.
create_planned_lane pruned --worktree --setup 'echo ready >setup.log'
expect_write pruned.txt final
run twogate impl pruned
run env CLAUDECODE=1 twogate show pruned diff
run env CLAUDECODE=1 twogate approve pruned review
echo 'No receipt covers this line.' >>README.md
run git commit -qam 'Edit the README without a lane'
run git tag unreviewed
run twogate rebase pruned
run twogate release pruned --commit
run git merge -q --ff-only twogate/pruned
run twogate status pruned
run twogate prune

# Turns that do not start, fail or are interrupted.
expect_call codex plan '{"fails": "stream_cut"}'
assert_exit_code 4 twogate plan abandoned -m 'Add abandoned.txt'
expect_call codex replan '{"fails": "thread_lost"}'
assert_exit_code 4 twogate plan abandoned
create_planned_lane abandoned
rm "$stubs/sh"
assert_exit_code 4 twogate impl abandoned
ln -s /bin/sh "$stubs/sh"
expect_call codex implement '{"says": "Unreachable."}' '{"pause": "turn"}'
run twogate impl abandoned --detach
run sh -c "until ls $stubs/paused/turn.* 2>/dev/null; do sleep 0.1; done"
run twogate cancel abandoned
run twogate abandon abandoned

# An unattended run with limits, a rate limit, a failed check and a resolved finding.
expect_plan landed.txt
expect_verdict claude approve landed.txt
expect_call codex implement '{"fails": {"api": [429, "Rate limit reached. Please try again in 10ms."]}}'
expect_write landed.txt BROKEN
expect_write landed.txt draft
expect_verdict claude revise landed.txt "$(format_issue landed.txt)"
expect_write landed.txt final
expect_verdict claude approve landed.txt '' '"F2"'
run twogate run landed -m 'Add landed.txt' --max-rounds 6 --max-time 3600 --max-tokens 1000000 --wait-for-quota
expect_write landed.txt complete
run twogate prompt landed 'Use another word.'
expect_verdict codex approve landed.txt
expect_verdict claude approve landed.txt
run twogate gate landed --provider both
run twogate release landed --commit

# An open finding at gate 2, in a managed worktree, with the output of a detached job.
create_planned_lane rejected --worktree
expect_write rejected.txt draft
run twogate impl rejected
expect_verdict claude revise rejected.txt "$(format_issue rejected.txt)"
run twogate gate rejected --detach
assert_exit_code 1 twogate wait rejected

# Approved and not released: a rejected plan, an advisory review, a waiver, a manual edit, an
# excluded brief file and a branch switch.
expect_plan approved.txt
run twogate plan approved -m 'Add approved.txt'
run twogate reject approved plan 'Name the content.'
expect_call codex replan '{"says": "# Add a file\n\n1. Write final to approved.txt.\n\nREADY: yes"}'
run twogate revise approved
run twogate approve approved plan
expect_call codex implement '{"says": "Done."}' \
    '{"write": ["approved.txt", "draft\n"]}, {"write": ["build.log", "ignored\n"]}'
run twogate impl approved
run git switch -qc feature
echo 'A manual edit.' >>README.md
echo 'Finish the text.' >notes.md
expect_write approved.txt final
run twogate revise approved --file notes.md
expect_verdict codex revise approved.txt "$(format_issue approved.txt)"
run twogate review approved
run twogate show approved diff
run twogate reject approved review 'Add a test.'
run twogate waive approved F2 'A text file needs no test.'
run twogate show approved diff
run twogate approve approved review 'Read every line.'

# A journal with an unreadable line, which `recover` drops.
create_planned_lane repaired --worktree
sed -i '$i not JSON' .git/twogate/lanes/repaired/journal.jsonl
run twogate recover repaired

assert_exit_code 3 twogate --json status --all >/tmp/repo.output/status.json
for lane in abandoned approved landed pruned rejected repaired; do
    run twogate --json log "$lane" >"/tmp/repo.output/log-$lane.json"
    run twogate --json report "$lane" >"/tmp/repo.output/report-$lane.json"
done
assert_exit_code 1 twogate --json audit initial..main >/tmp/repo.output/audit.json

test -z "$(ls "$stubs/cues")"
tar -C /tmp --sort=name --owner=0 --group=0 --numeric-owner -cf - repo repo.lanes repo.output |
    gzip -9n >"$archive"
