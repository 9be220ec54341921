//! What the two logs and the replay say of a run.

use std::io::{Read, Seek};
use std::sync::Arc;

use serde_json::{Value, json};

use super::narrator::Narrator;
use super::samples::{clock, job, started, submitted};
use super::{Page, json, plain};
use crate::event::{Activity, Event, Phase, PlanEntry, Queued};
use crate::model::{CheckOutcome, IssueNumber};

type Run = Vec<(Option<IssueNumber>, Event)>;

fn said(text: &str) -> Event {
    Event::Agent(Activity::Said { text: text.into() })
}

fn session() -> Vec<Activity> {
    let plan = [("Find the cause", true), ("Fix it", false)].map(|(text, done)| PlanEntry { text: text.into(), done });
    let output = (1..=20).map(|line| format!("line {line}\n")).collect();
    vec![
        Activity::Prompt { text: "The brief".into() },
        Activity::Thought { text: "Some reasoning".into() },
        Activity::Said { text: "I will look at the reader.".into() },
        Activity::Plan { entries: plan.to_vec() },
        Activity::ToolCall { title: "make test".into() },
        Activity::ToolResult { title: "make test".into(), failed: true, output },
        Activity::Said { text: r#"ISSUE_RESULT {"status":"solved"}"#.into() },
    ]
}

fn two_jobs() -> Run {
    let (three, six) = (Some(IssueNumber(3)), Some(IssueNumber(6)));
    let done = Box::new(submitted(3, "Crash on an empty file", "open"));
    let queue = Event::Queue(vec![Queued { issue: IssueNumber(3), title: done.issue.title.clone() }]);
    let quota = |remaining| (None, Event::Quota { remaining, limit: 5000 });
    let paused = (None, Event::Paused { reason: "the model's quota is spent".into(), until: Some(clock().now) });
    let mut run = vec![(None, started()), quota(4990), (None, queue.clone()), (None, queue), quota(4980)];
    run.extend([(three, Event::Phase(Phase::Claiming)), (six, Event::Phase(Phase::Claiming))]);
    run.extend([(six, Event::Saved(Box::new(job(6, "Slow start", json!({}))))), (three, Event::Phase(Phase::Working))]);
    run.extend(session().into_iter().map(|activity| (three, Event::Agent(activity))));
    run.extend([
        (six, Event::Warning("GitHub answered 502\ntrying again".into())),
        (three, Event::CheckFinished { name: "test".into(), outcome: CheckOutcome::Passed, seconds: 1.5 }),
        (three, Event::PullOpened { url: done.url.clone().unwrap() }),
        (three, Event::Finished { summary: "submitted".into(), job: Some(done) }),
    ]);
    run.extend([(None, Event::Idle), quota(400), (None, Event::Idle), quota(390), paused.clone(), paused]);
    run
}

fn plain_log(run: Run) -> String {
    let mut narrator = Narrator::default();
    let tell = |(issue, event)| plain::render(issue, &narrator.tell(issue, &event, &clock()), &clock());
    anstream::adapter::strip_str(&run.into_iter().map(tell).collect::<String>()).to_string()
}

#[test]
fn the_plain_log_tells_each_thing_once_and_keeps_prompts_and_reasoning_out() {
    insta::assert_snapshot!(plain_log(two_jobs()));
}

#[test]
fn an_agent_can_neither_steer_the_terminal_nor_write_a_line_as_bib() {
    let issue = Some(IssueNumber(1));
    let entries = Narrator::default().tell(issue, &said("a\u{1b}[2J\u{9b}\rb\u{202e}\n✓ opened"), &clock());

    assert!(entries.iter().all(|entry| !entry.text().contains(|c: char| c.is_control() || c == '\u{202e}')));
    assert!(plain_log(vec![(issue, said("a\n✓ opened"))]).ends_with("10:00:00 #1   │ ✓ opened\n"));
}

#[test]
fn the_reason_for_waiting_is_not_said_again_as_the_summary() {
    let (issue, reason) = (Some(IssueNumber(1)), String::from("approve it"));
    let waits = Event::NeedsPerson { reason: reason.clone() };
    let log = plain_log(vec![(issue, waits), (issue, Event::Finished { summary: reason, job: None })]);
    assert_eq!(log, "10:00:00 #1   ? needs a person: approve it\n");
}

#[test]
fn a_flood_is_counted_and_buries_no_other_job() {
    let (loud, quiet) = (Some(IssueNumber(1)), Some(IssueNumber(2)));
    let mut run = vec![(loud, said("again")); 5_000];
    run.extend([(quiet, said("still heard")), (loud, Event::Phase(Phase::Checking))]);

    let log = plain_log(run);

    assert_eq!(log.matches("again").count(), 100);
    assert!(log.contains("still heard") && log.contains("4900 more lines not shown; see `bib logs 1`"), "{log}");
}

#[test]
fn the_json_log_has_one_object_a_line() {
    let mut file = Arc::new(tempfile::tempfile().unwrap());
    let reader = json::reader(Arc::clone(&file));
    two_jobs().iter().for_each(|(issue, event)| reader(*issue, event));

    let mut log = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut log)).unwrap();
    let timeless = log.lines().map(|line| {
        let mut object: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap();
        assert!(object.remove("timestamp").is_some());
        object.sort_keys();
        format!("{}\n", Value::from(object))
    });
    insta::assert_snapshot!(timeless.collect::<String>());
}

#[test]
fn a_replay_has_what_the_live_log_leaves_out() {
    let mut page = Page::default();
    session().iter().for_each(|activity| _ = page.activity(clock().now, activity, &clock()));
    insta::assert_snapshot!(page);
}
