//! One seed: its world, its instances, and the loop that restarts them until every story is over.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;

use super::Tally;
use super::chaos::{Chaos, Target};
use super::promise::{self, Facts};
use super::story::{self, Plot, Story};
use crate::support::github::{OPERATOR, Role};
use crate::support::{Bib, PLAIN_PROJECT, Running, World};

/// Far less than a lease, so a claim that nobody takes back counts as a violation.
const PATIENCE: Duration = Duration::from_secs(240);

/// Returns what happened, and how the promise was broken.
pub fn run(seed: u64, program: &Path) -> (Tally, Vec<String>) {
    let mut rng = Rng::with_seed(seed);
    let world = World::running(vec![program.display().to_string()], PLAIN_PROJECT);
    let github = &world.github;
    // Neighbouring seeds take the plots in turn, so that a handful of them covers most.
    let first = Plot::ALL[(seed as usize + 1) % Plot::ALL.len()];
    let second = rng.choice(Plot::ALL).filter(|_| rng.u8(..3) == 0);
    let mut stories: Vec<_> = [first].into_iter().chain(second).map(|plot| Story::begin(github, plot)).collect();

    let others: Vec<_> = (0..rng.usize(..3)).map(|index| world.another_bib(&format!("other-{index}"))).collect();
    let bibs: Vec<_> = [&world.bib].into_iter().chain(&others).collect();
    let verified = world.root().join("verified/files");
    let chaos = Chaos::new(rng.fork(), install(&world, &bibs, &verified, &mut rng));
    let parts = story::cast(&world, &stories, verified, &chaos);
    let hook = chaos.clone();
    github.on_request(move |request| hook.on_request(request));

    let (mut log, mut violations) = (String::new(), Vec::new());
    let start = |index: usize| chaos.restart(index, || bibs[index].daemon(&["--poll", "700ms"]).quiet());
    let mut daemons: Vec<Running> = (0..bibs.len()).map(|index| start(index).0).collect();
    let began = Instant::now();
    while violations.is_empty() && !stories.iter().all(|story| story.is_over(github)) {
        thread::sleep(Duration::from_millis(100));
        stories.iter_mut().for_each(|story| story.advance(github));
        for (index, daemon) in daemons.iter_mut().enumerate() {
            // Each is down for a while of its own, during which the others go on.
            if !daemon.is_running() && rng.u8(..4) == 0 {
                let (next, was_signalled) = start(index);
                let ended = std::mem::replace(daemon, next).wait();
                if !was_signalled || ended.status.code().is_some_and(|code| code != 0) {
                    violations.push(format!("instance {index} ended by itself ({})", ended.status));
                }
                log += &format!("== instance {index}\n{ended}\n");
            }
        }
        violations.extend((began.elapsed() > PATIENCE).then(|| "the work never came to an end".into()));
    }
    let mut tally = chaos.end();

    violations.extend(promise::stragglers(world.root(), |name| name == "sleep"));
    for (index, daemon) in daemons.into_iter().enumerate() {
        log += &format!("== instance {index}\n{}\n", daemon.stop());
    }
    // Whatever an instance still had in mind to repeat, it repeats now.
    let turns = world.agent.turn_count();
    for (index, bib) in bibs.iter().enumerate() {
        log += &format!("== instance {index}\n{}\n", bib.spawn(bib.command(&["once"])).quiet().wait().succeeded());
    }
    violations.extend((world.agent.turn_count() > turns).then(|| "finished work was taken up again".into()));
    violations.extend(promise::stragglers(world.root(), |_| true));

    let stops = tally.iter().filter(|(what, _)| what.contains("SIGTERM")).map(|(_, count)| count).sum();
    let facts = Facts { world: &world, parts: parts.lock().unwrap().clone(), instances: bibs.len(), stops };
    for story in &stories {
        violations.extend(facts.violations(story));
        *tally.entry(format!("issues: {:?}", story.plot)).or_default() += 1;
        log += &format!("== #{} {:?}\n{}\n", story.issue, story.plot, github.timeline(story.issue));
        log.extend(github.claims(story.issue).iter().map(|claim| format!("{claim}\n")));
    }
    if !violations.is_empty() {
        let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("campaign-{seed}.log"));
        fs_err::write(&file, format!("{log}{tally:#?}\n{violations:#?}\n")).unwrap();
        violations = vec![format!("{}; see {}", violations.join("; "), file.display())];
    }
    tally.extend([
        ("runs".into(), 1),
        (format!("runs with {} of 3 instances", bibs.len()), 1),
        ("pull requests".into(), github.pulls().len()),
        ("turns of the agent".into(), turns),
    ]);
    (tally, violations)
}

/// Instances share the operator's account or have one each.
fn install(world: &World, bibs: &[&Bib], verified: &Path, rng: &mut Rng) -> Vec<Target> {
    let folder = verified.parent().unwrap();
    fs_err::create_dir(folder).unwrap();
    let (shares_account, jobs, status_labels) = (rng.u8(..3) == 0, rng.usize(1..=2), rng.u8(..4) == 0);
    let install = |(index, bib): (usize, &&Bib)| {
        let login = if shares_account { OPERATOR.into() } else { format!("{OPERATOR}-{index}") };
        world.github.configure(|settings| _ = settings.roles.insert(login.clone(), Role::Write));
        bib.set_env("GH_TOKEN", world.github.token(&login));
        bib.configure(json!({
            "verify": ["sh", "-c", r#"ls work >> "$0""#, verified],
            "allow": {"write": [folder]},
            "jobs": jobs,
            "status_labels": status_labels,
        }));
        Target { login, home: bib.home.clone(), killer: bib.killer() }
    };
    bibs.iter().enumerate().map(install).collect()
}
