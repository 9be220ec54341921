//! The fault campaign: each seed tells a few issues' stories while bib is killed and its requests fail, and then
//! checks the promise. `docs/reliability.md` has the method and the command for a long run.

mod chaos;
mod promise;
mod run;
mod story;

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;
use std::{env, io, thread};

/// How often each thing happened.
type Tally = BTreeMap<String, usize>;

/// Runs `worlds` seeds at a time, and returns the totals and the violations.
fn campaign(seeds: Range<u64>, worlds: usize) -> (Tally, Vec<String>) {
    let bib = env::var_os("CAMPAIGN_BIB").unwrap_or(env!("CARGO_BIN_EXE_bib").into());
    let bib = fs_err::canonicalize(bib).unwrap();
    let (seeds, results) = (Mutex::new(seeds), Mutex::new((Tally::new(), Vec::new())));
    let next_seed = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            let outcome = thread::scope(|scope| scope.spawn(|| run::run(seed, &bib)).join());
            let (tally, violations) = outcome.unwrap_or_else(|_| (Tally::new(), vec!["the run panicked".into()]));
            let (totals, all) = &mut *results.lock().unwrap();
            for (what, count) in tally {
                *totals.entry(what).or_default() += count;
            }
            all.extend(violations.iter().map(|violation| format!("seed {seed}: {violation}")));
        }
    };
    thread::scope(|scope| (0..worlds).for_each(|_| drop(scope.spawn(work))));
    results.into_inner().unwrap()
}

#[test]
fn the_promise_holds_under_random_faults() {
    let (totals, violations) = campaign(0..6, 6);
    assert!(violations.is_empty(), "{}", violations.join("\n"));
    assert!(totals.keys().any(|what| what.starts_with("kills")), "nothing was killed: {totals:#?}");
}

#[test]
#[ignore = "takes about twenty minutes"]
fn long_run() {
    let setting = |name, default: &str| env::var(name).unwrap_or(default.into());
    let range = setting("CAMPAIGN_SEEDS", "0..1000");
    let seeds = range.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    let worlds = setting("CAMPAIGN_WORLDS", "16").parse().expect("CAMPAIGN_WORLDS is a number");

    let began = Instant::now();
    let (mut totals, violations) = campaign(seeds.expect("CAMPAIGN_SEEDS is like 0..1000"), worlds);
    totals.insert("violations".into(), violations.len());
    let rows: String = totals.iter().map(|(what, count)| format!("| {what} | {count} |\n")).collect();
    let seconds = began.elapsed().as_secs();
    // Past the harness, which would show this only after a failure.
    writeln!(io::stdout(), "\nSeeds {range}, {worlds} at a time, {seconds} s\n\n| | Count |\n|---|--:|\n{rows}")
        .unwrap();
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}
