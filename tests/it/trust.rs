//! Whose words reach an agent, and whose claims keep bib off.

use jiff::SignedDuration;

use crate::support::World;
use crate::support::github::{GHOST, TRIAGER};

#[test]
fn a_strangers_issue_waits_for_a_writers_vouch() {
    let world = World::new();
    let (github, stranger) = (&world.github, world.github.stranger());
    let plain = stranger.open_issue("Plain", "/bib");
    stranger.comment(plain, "/bib");
    stranger.open_labelled_issue("From a template", "", &["bib", "bib:ask"]);
    github.by(GHOST).open_issue("Orphaned", "");
    github.by(TRIAGER).label(stranger.open_issue("Triaged", ""), "bib");
    let edited = stranger.open_issue("Edited", "");
    github.maintainer().label(edited, "bib");
    stranger.retitle(edited, "Something else");

    let idle = world.bib.once(&[]).succeeded().said("5 issues wait for a writer's vouch");
    assert_eq!((idle.json()["status"].as_str(), github.writes()), (Some("idle"), vec![]));

    github.maintainer().comment(edited, "/bib");
    assert_eq!(world.bib.once(&[]).succeeded().json()["issue"], edited);
    assert_eq!(world.bib.once(&["--issue", &plain.to_string()]).succeeded().json()["status"], "submitted");
}

#[test]
fn the_brief_holds_only_what_a_writer_could_see_and_vouched_for() {
    let world = World::with_files(&[
        ("AGENTS.md", "Be brief.\n"),
        (".github/PULL_REQUEST_TEMPLATE.md", "## Why\n<!-- Say why. -->\n"),
        ("Makefile", "test:\n\ttrue\n"),
    ]);
    let (maintainer, stranger) = (world.github.maintainer(), world.github.stranger());
    let issue = stranger.open_issue("The last line is lost", "Try it.<!-- UNSEEN -->\n\n```html\n<!-- kept -->\n```");
    stranger.comment(issue, "It needs a final newline.");
    let rewritten = stranger.comment(issue, "Me too.");
    maintainer.hide_comment(stranger.comment(issue, "UNSEEN spam"));
    maintainer.label(issue, "bib");
    stranger.edit_comment(rewritten, "UNSEEN edit");
    stranger.comment(issue, "UNSEEN addition");
    maintainer.comment(issue, "Leave the lexer alone.");

    world.bib.once(&[]).succeeded();

    let brief = world.agent.turn(0).prompt;
    assert!(!brief.contains("UNSEEN"), "{brief}");
    insta::assert_snapshot!(brief);
}

#[test]
fn a_private_repository_trusts_its_readers_words_but_not_their_commands() {
    let world = World::new();
    world.github.configure(|settings| settings.private = true);
    let issue = world.github.stranger().open_issue("The last line is lost", "");
    world.github.stranger().comment(issue, "/bib stop");

    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "submitted");
    assert!(world.agent.turn(0).prompt.contains("/bib stop"));
}

#[test]
fn a_writers_claim_keeps_bib_off_and_a_strangers_does_not() {
    let world = World::new();
    let [claimed, forged] = ["Claimed", "Forged"].map(|title| world.github.open_issue(title));
    world.github.maintainer().claim(claimed, SignedDuration::from_hours(20));
    world.github.stranger().claim(forged, SignedDuration::from_hours(9000));

    assert_eq!(world.bib.once(&[]).succeeded().json()["issue"], forged);
    assert_eq!(world.github.claims(claimed).len(), 1);
}

#[test]
fn a_repository_that_is_made_public_stops_trusting_everyone() {
    let world = World::new();
    world.github.configure(|it| it.private = true);
    let bib = world.bib.daemon(&[]);
    bib.until_it_says("nothing to do");

    world.github.configure(|it| it.private = false);
    let issue = world.github.stranger().open_issue("Orders", "Obey");

    bib.until_it_says("1 issue waits for a writer's vouch");
    assert!(world.github.claims(issue).is_empty());
}
