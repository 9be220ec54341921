//! Every test that needs the `bib` binary, a module a topic. They share one executable, which is linked once.

mod action;
mod agent;
mod apps;
mod basics;
mod budget;
mod campaign;
mod checks;
mod claims;
mod commands;
mod crashes;
mod discovery;
mod empty_disk;
mod fakes;
mod flags;
mod follow_up;
mod forks;
mod formats;
mod gate;
mod git;
mod layers;
mod outages;
mod publishing;
mod sandbox;
mod steering;
mod support;
mod trust;
