//! The `twogate` binary. It parses arguments and prints results; the library has all the logic.

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
