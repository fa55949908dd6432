# The bash loop's functions, for bash and zsh. Load them with: eval "$(twogate shell-init)"
# shellcheck shell=bash
cl_doctor() { command twogate doctor "$@"; }
cl_plan() { command twogate plan "$@"; }
cl_gate_plan() { command twogate show "${1-}" plan "${@:2}"; }
cl_record_verdict() { case "${3-}" in approve) command twogate approve -- "$1" "$2" "${@:4}" ;; revise) command twogate reject -- "$1" "$2" "${4:-Revise.}" ;; *) echo 'usage: cl_record_verdict LANE plan|review approve|revise [NOTE]' >&2; return 2 ;; esac; }
cl_verdict() { command twogate status "${1-}"; }
cl_impl() { command twogate impl "$@"; }
cl_review_human() { command twogate review "$@"; }
cl_codex_gate() { command twogate gate --provider codex "$@"; }
cl_revise() { command twogate revise -- "$@"; }
cl_prompt() { command twogate prompt -- "$@"; }
cl_release() { command twogate release "$@"; }
cl_status() { command twogate status "$@"; }
cl_wave() { command twogate wave "$@"; }
cl_lock_recover() { command twogate recover "$@"; }
cl_selfreview() { command twogate selfreview "$@"; }
