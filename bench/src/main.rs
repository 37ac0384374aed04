//! The `corelane-bench` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    match corelane_bench::cli::main() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
