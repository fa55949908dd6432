//! Fuzz targets for the parsers of untrusted input. `./gates.sh fuzz` builds this with libFuzzer.
//!
//! Built as an example, it replays files: `FUZZ_TARGET=guard cargo run --example fuzz FILE...`.

#![allow(unexpected_cfgs, reason = "only the fuzzer's build sets `fuzzing`")]
#![cfg_attr(fuzzing, no_main)]

#[cfg_attr(not(fuzzing), expect(dead_code, reason = "only libFuzzer mutates"))]
mod mutate;
mod provider;
mod targets;

use std::sync::LazyLock;

use twogate::model::Provider;

static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap_or_default());

fn run_target(input: &[u8]) {
    match TARGET.as_str() {
        "journal" => targets::fuzz_journal(input),
        "codex" => provider::fuzz_decoder(Provider::Codex, input),
        "claude" => provider::fuzz_decoder(Provider::Claude, input),
        "schema" => targets::fuzz_schema(input),
        "guard" => targets::fuzz_guard(input),
        _ => panic!("FUZZ_TARGET must be journal, codex, claude, schema or guard"),
    }
}

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    std::env::args_os()
        .skip(1)
        .try_for_each(|path| std::fs::read(path).map(|input| run_target(&input)))
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| run_target(input));

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_mutator!(
    |buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
        mutate::mutate_input(buffer, size, max_size, seed, libfuzzer_sys::fuzzer_mutate)
    }
);
