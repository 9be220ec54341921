//! Keeps text from GitHub, agents and logs as text: on a terminal, in a brief and in what bib publishes.
//!
//! Everything here is pure, and linear in its input.

mod characters;
mod excerpt;
mod inert;
mod publisher;
mod quote;
mod reading;
mod references;
mod secrets;
#[cfg(test)]
pub(crate) mod tests;

pub use characters::for_terminal;
pub use excerpt::{cut, head_and_tail, is_error, telling_part};
pub use publisher::Publisher;
pub use quote::{code, fenced};
pub use reading::{commands, visible};
pub use references::{Closes, closed_issues};
pub use secrets::Secrets;

/// A regular expression that is compiled once, when it is first needed.
macro_rules! pattern {
    ($source:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("the pattern is valid"));
        &*COMPILED
    }};
}
pub(crate) use pattern;
