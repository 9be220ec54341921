//! Starts every program that bib runs, and sees to it that none outlives its purpose.
//!
//! A plain [`Command`] is for bib's own tools, such as git. One made by the [`Sandbox`] is for whatever an
//! agent can influence: it runs under a supervisor, confined, with a scrubbed environment.

mod child;
mod command;
mod excerpt;
mod sandbox;
mod supervisor;
mod tree;

pub use child::{Child, Ending};
pub use command::{Command, Output};
pub use excerpt::Excerpt;
pub use sandbox::{Access, Host, Role, Sandbox};
pub use supervisor::helper_main;
