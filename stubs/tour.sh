#!/usr/bin/env bash
# Takes a small change from brief to release in a scratch repository, with scripted providers.
# usage: ./stubs/tour.sh [DIR]    DIR contains the built twogate and stub binaries.
set -euo pipefail

if (($#)); then
    binary_dir=$(cd "$1" && pwd)
else
    cd "$(dirname "$0")/.."
    cargo build --locked --features stubs --target-dir target
    binary_dir=$PWD/target/debug
fi

temp_dir=$(cd "$(mktemp -d)" && pwd -P)
trap 'rm -rf "$temp_dir"' EXIT
mkdir -p "$temp_dir"/{bin,home,demo,stub-state/expectations}
ln -s "$binary_dir/twogate" "$temp_dir/bin/twogate"
ln -s "$binary_dir/stub-codex" "$temp_dir/bin/codex"
ln -s "$binary_dir/stub-claude" "$temp_dir/bin/claude"
cd "$temp_dir/demo"

bold='' dim='' reset=''
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then bold=$'\e[1m' dim=$'\e[2m' reset=$'\e[0m'; fi

# Runs a command without the user's environment, settings and logins.
run_isolated() {
    env -i PATH="$temp_dir/bin:$PATH" HOME="$temp_dir/home" TERM="${TERM:-dumb}" NO_COLOR="${NO_COLOR:-}" \
        GIT_CONFIG_NOSYSTEM=1 GIT_PAGER=cat CL_TRUSTED_PATHS="$binary_dir" STUB_STATE_DIR="$temp_dir/stub-state" "$@"
}

print_comment() {
    printf '\n'
    printf "$dim# %s$reset\n" "$@"
}

# run_command EXIT LINE: prints and runs LINE, and aborts the tour unless its exit code is EXIT.
run_command() {
    local exit_code=0
    printf '%s$ %s%s\n' "$bold" "$2" "$reset"
    run_isolated sh -c "$2" 2>&1 </dev/null || exit_code=$?
    if ((exit_code != $1)); then
        echo "Tour aborted: expected exit code $1, got $exit_code." >&2
        exit 1
    fi
    if ((exit_code)); then printf '%s(exit %s)%s\n' "$dim" "$exit_code" "$reset"; fi
}

quote_json() {
    printf '"%s"' "$(printf '%s\n' "$1" | sed 's/[\\"]/\\&/g' | awk '{ printf "%s%s", separator, $0; separator = "\\n" }')"
}

# expect_call PROGRAM KIND MESSAGE [FILE TEXT]...: queues a turn that writes each TEXT to its FILE.
expectation_id=100
expect_call() {
    local program=$1 kind=$2 message=$3 steps=''
    shift 3
    expectation_id=$((expectation_id + 1))
    while (($#)); do
        steps+="${steps:+,}{\"write\": [$(quote_json "$1"), $(quote_json "$2" | sed 's/"$/\\n"/')]}"
        shift 2
    done
    printf '{"program": "%s", "kind": "%s", "remaining_calls": 1, "steps": [%s], "response": {"text": %s}}' \
        "$program" "$kind" "$steps" "$(quote_json "$message")" >"$temp_dir/stub-state/expectations/$expectation_id.json"
}

# expect_verdict VERDICT SUMMARY BLOCKING RESOLVED: queues Claude's verdict on the diff.
expect_verdict() {
    expect_call claude verify "{\"verdict\": \"$1\", \"summary\": \"$2\", \"blocking\": [$3], \"settled\": [$4],
        \"plan_deviations\": [], \"nits\": [], \"reviewed_paths\": [\"slug.sh\", \"test.sh\"]}"
}

slug="printf '%s\\n' \"\$1\" | tr 'A-Z ' 'a-z-'"
tests="set -e
test \"\$(sh slug.sh 'Hello World')\" = hello-world"

printf '[user]\nname = Ada\nemail = ada@example.com\n' >"$temp_dir/home/.gitconfig"
printf '%s\n' "$slug" >slug.sh
printf '%s\n' "$tests" >test.sh
printf '[[check]]\nname = "unit"\nrun = "sh test.sh"\n' >twogate.toml
echo '{"type": "object", "properties": {"safe": {"type": "boolean"}, "why": {"type": "string"}}, "required": ["safe", "why"]}' >answer.json
run_isolated sh -c 'git init -q -b main && git add . && git commit -qm "Turn titles into slugs"'

print_comment 'Codex and Claude are scripted here: no model is called, and no login is used.' \
    'twogate, git, the edits and the tests are real, in a scratch repository.'
run_command 0 'cat slug.sh'

print_comment 'Ask both providers one question. Each answer is checked against your schema.'
expect_call codex verify '{"safe": false, "why": "? and / pass through"}'
expect_call claude verify '{"safe": false, "why": "Only spaces are replaced"}'
run_command 0 'twogate verify "Is the output of slug.sh safe in a URL?" --schema answer.json --provider both'

print_comment 'Open a lane. Codex plans, and cannot write yet.'
expect_call codex plan '# URL-safe slugs

1. In slug.sh, turn each run of characters outside a-z and 0-9 into one dash.
2. A slug never starts or ends with a dash.
3. Cover both rules in test.sh.

READY: yes'
run_command 0 'twogate plan slugs -m "Make slugs safe in a URL"'

print_comment 'Gate 1: nothing is written until you approve the plan that you were shown.'
run_command 2 'twogate impl slugs'
run_command 0 'twogate approve slugs plan'

print_comment 'The same Codex thread implements it.'
slug="printf '%s\\n' \"\$1\" | tr A-Z a-z | sed 's/[^a-z0-9][^a-z0-9]*/-/g'"
tests+="
test \"\$(sh slug.sh 'Tea / Coffee')\" = tea-coffee"
expect_call codex implement 'Runs of other characters now become one dash.' slug.sh "$slug" test.sh "$tests"
run_command 0 'twogate impl slugs'

print_comment 'Gate 2: the tests run, then Claude reviews the diff against the plan.'
expect_verdict revise 'Step 2 of the plan is missing.' \
    '{"where": "slug.sh:1", "issue": "The title Why? gives why-", "fix": "Trim dashes from both ends"}' ''
run_command 1 'twogate gate slugs'

print_comment 'The finding goes back to the thread, and stays open until a reviewer resolves it.'
slug+=" | sed 's/^-//; s/-\$//'"
tests+="
test \"\$(sh slug.sh '(Why?)')\" = why"
expect_call codex implement 'Dashes are trimmed from both ends.' slug.sh "$slug" test.sh "$tests"
run_command 0 'twogate revise slugs'
expect_verdict approve 'All three steps are done.' '' '"F1"'
run_command 0 'twogate gate slugs'

print_comment 'The approval is for these exact bytes. One more file revokes it, until that file is removed.'
run_command 0 'echo "echo unreviewed" > deploy.sh'
run_command 2 'twogate release slugs'
run_command 0 'rm deploy.sh'
run_command 0 'twogate release slugs --commit'
run_command 0 'git show --stat --format=%s'
run_command 0 'sh slug.sh "What is new in C++?"'

print_comment 'That is the loop. "twogate run" takes the same steps unattended.'
