use std::process::ExitCode;

fn main() -> ExitCode {
    issue_bot::process::helper_main().unwrap_or(ExitCode::SUCCESS)
}
