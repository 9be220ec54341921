//! Settings, and the repository and workspace that they describe.

mod address;
mod file;
mod paths;
mod remote;
mod settings;
mod shape;
mod target;
#[cfg(test)]
mod tests;
mod validate;
mod workspace;

pub use address::{RepoAddress, Transport};
pub use settings::*;
pub use target::Target;
pub use workspace::Workspace;

pub use crate::model::{Check, Checks, Globs, Period};

/// Looks up an environment variable.
pub type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// CI systems set a variable that has no value to the empty string.
fn variable(env: Env, name: &str) -> Option<String> {
    env(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
