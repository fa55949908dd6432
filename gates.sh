#!/usr/bin/env bash
# Every check of the project. With no argument it needs only Rust, git and a C compiler.
set -euo pipefail
caller_directory=$PWD
cd "$(dirname "$0")"

usage='usage: ./gates.sh [real [TEST_FILTER...] | bench [ARG...] | sequences [FIRST..END] |
                   mutants [ARG...] | fuzz [SECONDS [TARGET...]] |
                   schemas SUITE_DIR STORE_DIR [TEST_FILTER...]]'
codex=@openai/codex@0.182.0
claude=@anthropic-ai/claude-code@2.1.361
journal=tests/suite/lanes/journal-v1.jsonl
target=${CARGO_TARGET_DIR:-$PWD/target}

step() {
    printf '\n== %s\n' "$*" >&2
    "$@"
}

default() {
    step cargo fmt --check
    step cargo clippy --locked --all-targets -- -D warnings
    # `--all-targets` omits a target with `test = false`.
    step cargo clippy --locked --test schemas -- -D warnings
    step cargo clippy --locked --lib --no-default-features -- -D warnings
    if command -v shellcheck >/dev/null; then
        step git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
    else
        echo 'shellcheck is not installed, so the scripts were not checked' >&2
    fi
    step env RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps --document-private-items
    step env INSTA_UPDATE=no PROPTEST_RNG_SEED="${PROPTEST_RNG_SEED:-1}" cargo test --locked
}

# TWOGATE_REAL_CLIS can name a directory in which npm has already installed both.
install_real_clis() {
    if [[ -z ${TWOGATE_REAL_CLIS:-} ]]; then
        export TWOGATE_REAL_CLIS=$target/real
        step npm install --prefix "$TWOGATE_REAL_CLIS" --no-audit --no-fund --save-exact "$codex" "$claude"
    fi
}

real() {
    install_real_clis
    step env INSTA_UPDATE=no cargo test --locked --test suite -- --ignored "$@"
    if (($# == 0)); then
        step plugin/test/run.sh
    fi
}

# Takes checkouts of JSON-Schema-Test-Suite and of SchemaStore. docs/schemas.md describes the method.
schemas() {
    if (($# < 2)); then
        echo "$usage" >&2
        exit 2
    fi
    TWOGATE_SCHEMA_SUITE=$(cd "$caller_directory" && cd "$1" && pwd)
    TWOGATE_SCHEMA_STORE=$(cd "$caller_directory" && cd "$2" && pwd)
    export TWOGATE_SCHEMA_SUITE TWOGATE_SCHEMA_STORE
    install_real_clis
    step cargo test --locked --test schemas -- --nocapture --test-threads 1 "${@:3}"
}

# Makes a crate of only src/model, src/hint.rs and their tests, which builds in seconds.
model_crate() {
    mkdir -p "$1"/{src,tests}
    rm -rf "$1"/{src/model,tests/model}
    cp -R src/model src/hint.rs "$1/src"
    cp -R tests/suite/state_machine/model "$1/tests"
    cp Cargo.lock "$1"
    printf '%s\n' 'mod hint;' 'pub mod model;' >"$1/src/lib.rs"
    echo 'mod model;' >"$1/tests/suite.rs"
    {
        printf '%s\n' '[workspace]' '[package]' 'name = "twogate"' 'edition = "2024"' \
            '[lib]' 'test = false' 'doctest = false' '[profile.dev]' 'debug = false' \
            '[profile.release]' 'overflow-checks = true' 'lto = true' '[dependencies]'
        grep -E '^(fastrand|hex|jiff|proptest|schemars|serde|serde_json|sha2|shlex|strum|thiserror) =' Cargo.toml
    } >"$1/Cargo.toml"
}

sequences() {
    model_crate "$target/sequences"
    step env TWOGATE_MODEL_SEEDS="${1:-0..100000}" \
        cargo test --release --manifest-path "$target/sequences/Cargo.toml" -- --nocapture random_sequences
}

mutants() {
    model_crate "$target/model"
    # A few random sequences are enough here: the other tests must cover each rule by themselves.
    # The excluded mutant only chooses between two equivalent lookups.
    step env -u CARGO_TARGET_DIR TWOGATE_MODEL_SEEDS=0..3 PROPTEST_RNG_SEED=1 PROPTEST_CASES=64 \
        cargo mutants --dir "$target/model" --in-place --output "$target" --timeout 60 \
        --exclude-re 'replace <= with > in RepoPath::is_within' "$@"
}

# Needs a C++ compiler for libFuzzer, and no nightly toolchain: coverage is instrumented, with no sanitizer.
fuzz() {
    local seconds=${1:-600} names=("${@:2}") crate=$target/fuzz host name seeds
    ((${#names[@]})) || names=(journal codex claude schema guard)
    host=$(rustc --print host-tuple)
    mkdir -p "$crate"
    cp Cargo.lock "$crate"
    {
        printf '%s\n' '[workspace]' '[package]' 'name = "fuzz"' 'edition = "2024"' \
            '[[bin]]' 'name = "fuzz"' "path = '$PWD/tests/fuzz/main.rs'" \
            '[profile.dev]' 'opt-level = 1' 'debug = false' 'incremental = false' \
            '[profile.dev.build-override]' 'opt-level = 0'
        printf '%s\n' '[dependencies]' 'fastrand = "2"' 'libfuzzer-sys = "0.4"' 'serde_json = "1"' \
            "twogate.path = '$PWD'"
    } >"$crate/Cargo.toml"
    local flags=(--cfg fuzzing -Cpasses=sancov-module)
    flags+=(-Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares})
    # With --target, build scripts and macros are left without instrumentation.
    step env RUSTFLAGS="${flags[*]}" \
        cargo build --manifest-path "$crate/Cargo.toml" --target "$host" --target-dir "$crate/target"
    for name in "${names[@]}"; do
        mkdir -p "$crate/corpus/$name"
        case $name in
        journal) cp "$journal" "$crate/corpus/$name" && seeds=() ;;
        schema) seeds=(tests/fuzz/seeds/schema tests/suite/schema/emitted) ;;
        *) seeds=("tests/fuzz/seeds/$name") ;;
        esac
        build_fuzz_dictionary "$name" >"$crate/$name.dict"
        time step env FUZZ_TARGET="$name" "$crate/target/$host/debug/fuzz" -max_total_time="$seconds" \
            -timeout=60 -verbosity=0 -print_final_stats=1 -dict="$crate/$name.dict" \
            -artifact_prefix="$crate/$name-" "$crate/corpus/$name" "${seeds[@]}"
    done
}

# Prints a fuzz target's dictionary: the short string literals of the code that it tests.
build_fuzz_dictionary() {
    local sources
    case $1 in
    journal) sources=("$journal") ;;
    schema) sources=(src/router/schema) ;;
    guard) sources=(src/guard) ;;
    *) sources=("src/provider/$1/decoder.rs" src/provider/{diagnosis,rate_limit}.rs) ;;
    esac
    LC_ALL=C grep -rohE '"[-[:alnum:]_$#%|=/.: ]{2,40}"' "${sources[@]}" | sort -u
}

case ${1:-} in
'') default ;;
real) real "${@:2}" ;;
sequences) sequences "${@:2}" ;;
mutants) mutants "${@:2}" ;;
fuzz) fuzz "${@:2}" ;;
schemas) schemas "${@:2}" ;;
bench) step cargo bench --locked --bench bench -- "${@:2}" ;;
*)
    echo "$usage" >&2
    exit 2
    ;;
esac
