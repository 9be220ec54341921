//! Times a real `bib` through its command line, against the tests' fake GitHub and scripted agent.
//!
//! ```text
//! cargo run --release --example bench -- target/release/bib [NAME...]
//! ```
//!
//! Names choose the benchmarks that start so. Run it on an otherwise idle machine; nothing here asserts a time.
#![allow(clippy::print_stdout)]

mod backlog;
mod meter;
mod sizes;
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::path::PathBuf;

use clap::Parser;
use meter::Bench;

type Benchmark = fn(&Bench);

const BENCHMARKS: [(&str, Benchmark); 11] = [
    ("start", sizes::start),
    ("scan", backlog::scan),
    ("mentions", backlog::mentions),
    ("overhead", backlog::overhead),
    ("idle", backlog::idle),
    ("parallel", backlog::parallel),
    ("jobs", sizes::jobs),
    ("files", sizes::files),
    ("diff", sizes::diff),
    ("thread", sizes::thread),
    ("output", sizes::output),
];

#[derive(Parser)]
struct Arguments {
    bib: PathBuf,
    names: Vec<String>,
}

fn main() {
    support::agent::double_as_agent();
    let Arguments { bib, names } = Arguments::parse();
    let bench = Bench::new(std::path::absolute(bib).unwrap());
    println!("GitHub and the agent are simulated, with {:?} for each request.", meter::LATENCY);
    for (name, benchmark) in BENCHMARKS {
        if names.is_empty() || names.iter().any(|wanted| name.starts_with(wanted)) {
            println!("\n{name}");
            benchmark(&bench);
        }
    }
}
