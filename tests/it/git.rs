//! The clone and the worktrees, on real repositories and in the real sandbox.

mod checkout;
mod extras;
mod history;
mod lab;
mod network;
mod worktrees;
