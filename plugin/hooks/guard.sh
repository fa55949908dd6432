#!/bin/sh
# Passes a Bash tool call to `twogate guard`. Claude Code runs the command if a hook fails, so this
# script has a fallback for when twogate is missing or crashes: in a repository with lanes, it denies
# commands that might publish or discard a lane's work. It allows all other commands.

input=$(cat)
# A hook does not inherit the PATH that the user's shell profile sets.
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
if decision=$(printf '%s' "$input" | twogate guard); then
  printf '%s' "$decision"
  exit 0
fi
[ "${CL_GIT_GUARD-}" = 0 ] && exit 0

# Prints the string value of the key $1 in the hook's JSON input.
get_json_field() {
  printf '%s\n' "$input" | sed -nE 's/.*"'"$1"'": ?"(([^"\\]|\\.)*)".*/\1/p' | sed 's/\\[nt]/ /g; s/\\"/"/g'
}

# Any word or quoted string in the command may be the argument of `cd` or `git -C`.
list_candidate_directories() {
  printf '%s\n' . "${CLAUDE_PROJECT_DIR-.}"
  printf '%s\n' "$command" | grep -oE "[^[:space:];&|()=\"']+"
  printf '%s\n' "$command" | grep -oE "\"[^\"]+\"" | tr -d '"'
  printf '%s\n' "$command" | grep -oE "'[^']+'" | tr -d "'"
}

has_lanes() {
  while IFS= read -r directory; do
    case $directory in \~/*) directory=$HOME/${directory#??} ;; esac
    [ -d "$directory" ] || continue
    common_dir=$(git -C "$directory" rev-parse --path-format=absolute --git-common-dir 2>/dev/null) || continue
    for lane_dir in "$common_dir"/twogate/lanes/*/; do
      [ -d "$lane_dir" ] && return 0
    done
  done
  return 1
}

command=$(get_json_field command)
printf '%s\n' "$command" | grep -wE 'git|twogate' | grep -qwE 'commit|push|merge|tag|abandon|waive|approve' || exit 0
cd "$(get_json_field cwd)" 2>/dev/null || :
list_candidate_directories | has_lanes || exit 0

reason='This repository has twogate lanes, and twogate is not installed or could not run, so nothing shows that'
reason="$reason this work was reviewed. Ask the user to run \`cargo install --locked --path .\` in a checkout of twogate."
printf '{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny","permissionDecisionReason":"%s"}}\n' "$reason"
