//! Every test that needs the `bib` binary, a module a topic. They share one executable, which is linked once.

mod action;
mod agent;
mod basics;
mod fakes;
mod flags;
mod gate;
mod git;
mod layers;
mod sandbox;
mod support;
