//! Every test that needs the `bib` binary, a module a topic. They share one executable, which is linked once.

mod action;
mod agent;
mod basics;
mod campaign;
mod claims;
mod crashes;
mod fakes;
mod flags;
mod formats;
mod gate;
mod git;
mod layers;
mod outages;
mod sandbox;
mod support;
