use std::process::ExitCode;

fn main() -> ExitCode {
    issue_bot::process::helper_main().unwrap_or_else(issue_bot::cli::main)
}
