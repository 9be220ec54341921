//! The decisions, on plain data: what a [`Scene`] holds is all that they see.

mod admission;
mod claims;
mod commands;
mod feedback;
mod reconcile;
mod scene;
mod triage;
mod trust;

use scene::*;
