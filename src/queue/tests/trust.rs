use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::marker;
use crate::trust::{Command, VouchStatus};

fn vouch_status(scene: &Scene) -> VouchStatus {
    scene.rules.trust.vouch_status(&scene.thread, scene.job.progress.named_at)
}

fn read(scene: &Scene) -> Vec<&str> {
    let Progress { named_at, answered_at, .. } = scene.job.progress;
    let comments = scene.rules.trust.discussion(&scene.thread, named_at, answered_at);
    comments.into_iter().map(|comment| comment.body.lines().next().unwrap()).collect()
}

#[test]
fn only_a_writer_vouches() {
    for (by, expected) in
        [(WRITER, VouchStatus::Vouched), (REPORTER, VouchStatus::Unvouched), (APP, VouchStatus::Unvouched)]
    {
        let [authored, mut labelled, mut commanded] = [by, REPORTER, REPORTER].map(Scene::by);
        labelled.label(by, "BIB");
        commanded.comment(by, "/bib");
        assert_eq!([authored, labelled, commanded].each_ref().map(vouch_status), [expected; 3], "{by}");
    }
}

#[test]
fn a_label_counts_only_from_whoever_applied_it_last() {
    let mut scene = Scene::by(REPORTER);
    scene.label(WRITER, "bib");
    scene.unlabel("bib");
    assert_eq!(vouch_status(&scene), VouchStatus::Unvouched);
    scene.label(STRANGER, "bib");
    assert_eq!(vouch_status(&scene), VouchStatus::Unvouched);
}

#[test]
fn a_strangers_edit_needs_a_new_vouch_even_in_the_same_second() {
    let mut scene = Scene::by(REPORTER);
    scene.label(WRITER, "bib");
    scene.wait(-1);
    scene.edit(REPORTER, "Something else");
    scene.edit(WRITER, "Something else, tidied");
    scene.comment(WRITER, "/bib retry");
    assert_eq!(vouch_status(&scene), VouchStatus::Edited);
    scene.comment(WRITER, "/bib");
    scene.edit(WRITER, "Tidied again");
    assert_eq!(vouch_status(&scene), VouchStatus::Vouched);
}

#[test]
fn strangers_comments_are_read_only_as_they_stood_at_the_vouch() {
    let mut scene = Scene::by(WRITER);
    scene.comment(STRANGER, "early");
    scene.comment(STRANGER, "edited later");
    scene.comment(STRANGER, "hidden").is_minimized = true;
    assert_eq!(read(&scene), [""; 0], "being the author vouches for no comments");
    scene.label(WRITER, "bib");
    scene.wait(-1);
    scene.comment(STRANGER, "tied");
    scene.edit_comment(1, STRANGER);
    scene.comment(WRITER, "advice");
    assert_eq!(read(&scene), ["early", "advice"]);
    scene.rules.trust.reads_everyone = true;
    assert_eq!(read(&scene), ["early", "edited later", "tied", "advice"]);
}

#[test]
fn an_answer_brings_along_the_reporter_alone() {
    let mut scene = Scene::by(REPORTER);
    scene.label(WRITER, "bib");
    scene.comment(REPORTER, "before");
    scene.comment(STRANGER, "aside");
    scene.job.progress.answered_at = Some(scene.comment(WRITER, "answer").created_at);
    scene.comment(REPORTER, "after");
    assert_eq!(read(&scene), ["before", "answer"]);
}

#[test]
fn a_marker_does_not_make_a_strangers_words_bibs() {
    let mut scene = Scene::by(WRITER);
    for by in [STRANGER, APP, BIB] {
        scene.comment(by, &marker::with_note(by, &Token::random()));
    }
    scene.edit_comment(2, WRITER);
    assert_eq!(read(&scene), [BIB]);
    scene.edit_comment(2, APP);
    assert_eq!(read(&scene), [""; 0]);
}

#[test]
fn neither_bibs_own_words_nor_an_apps_edit_give_commands() {
    let mut scene = Scene::by(WRITER);
    scene.comment(BIB, &marker::with_note("/bib stop", &Token::random()));
    scene.comment(WRITER, "/bib stop");
    scene.edit_comment(1, APP);
    scene.comment(BIB, "/bib stop");
    let commands: Vec<_> = scene.thread.comments.iter().map(|comment| scene.rules.trust.command(comment)).collect();
    assert_eq!(commands, [None, None, Some(Command::Stop)]);
}

#[test]
fn commands_are_read_as_people_write_them() {
    use Command::*;
    let cases: [(_, &[&str]); 12] = [
        (Some(Stop), &["/bib stop", "/bib STOP!", "/bib stop please", "/bib please stop working on this"]),
        (Some(Stop), &["/bib stop for now", "/bib stop immediately", "/bib stop all work on this right now"]),
        (Some(Split), &["/bib split this into smaller issues"]),
        (Some(Approve), &["/bib approve looks good to me"]),
        (Some(Stop), &["Oops.\r\n/bib stop, wrong issue", "/bib stop - my mistake", "/bib stop 🙏\n/bib retry"]),
        (Some(Approve), &["/bib approve.", "/bib approve the plan, thanks", "/bib approve\n\nLooks right."]),
        (Some(Retry), &["/bib retry", "/bib retry: the mirror is back"]),
        (Some(Review), &["/bib review this PR"]),
        (Some(Ask), &["/bib ask why?", "/bib ask: is a.rs used?", "/bib ask about a.rs"]),
        (Some(Work), &["/bib", "/bib stop logging passwords", "/bib split the parser", "/bib stopping is slow"]),
        (Some(Work), &["/bib retry.rs needs a test", "/bib please add a test", "/bib plan.md is stale"]),
        (None, &["> /bib stop", "`/bib stop`", "```\n/bib\n```", "    /bib", "<!--\n/bib\n-->", "/bibs", "say /bib"]),
    ];
    for (expected, texts) in cases {
        texts.iter().for_each(|text| assert_eq!(Command::in_text(text), expected, "{text:?}"));
    }
}

fn chatter() -> impl Strategy<Value = String> {
    const PIECES: [&str; 20] = [
        "/bib",
        "/bib ",
        "/bib stop",
        "approve",
        "please",
        "ask",
        " ",
        "\n",
        "\n\n",
        "\r\n",
        "> ",
        "`",
        "```",
        "<!--",
        "-->",
        ".",
        "—",
        "İ",
        "長",
        "    ",
    ];
    prop::collection::vec(prop::sample::select(&PIECES[..]), 0..14).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

    #[test]
    fn quoting_or_fencing_any_text_leaves_no_command(text in chatter()) {
        let quoted: String = text.lines().map(|line| format!("> {line}\n")).collect();
        prop_assert_eq!(Command::in_text(&quoted), None);
        prop_assert_eq!(Command::in_text(&crate::text::fenced(&text)), None);
        prop_assert_eq!(Command::in_text(&text.replace("/bib", "x/bib")), None);
    }

    #[test]
    fn an_opening_command_stands_whatever_follows(text in chatter()) {
        prop_assert_eq!(Command::in_text(&format!("/bib stop\n\n{text}")), Some(Command::Stop));
        let instructed = Command::in_text(&format!("/bib mend {text}"));
        prop_assert_eq!(instructed, Some(Command::Work));
        prop_assert_eq!(Command::in_text(&text.replace("\r\n", "\n")), Command::in_text(&text));
    }
}
