//! Settings, and the workspace that they describe.

mod settings;
mod values;
mod workspace;

pub use settings::*;
pub use values::{Globs, Period};
pub use workspace::Workspace;
