//! Pictures of fixed states, and what the keys ask for.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::board::Board;
use super::keys::{Effect, Focus};
use super::view;
use crate::event::{Activity, Event, Phase, PlanEntry, Queued};
use crate::model::{CheckOutcome, Directive, IssueNumber, Usage};
use crate::ui::samples::{clock, held, jobs, merged, started};

#[derive(Default)]
struct Scene {
    board: Board,
    focus: Focus,
}

impl Scene {
    fn busy() -> Self {
        let mut scene = Self::default();
        jobs().iter().for_each(|job| scene.board.load(job, &clock()));
        let queue = [(8, "Dates before 1970 are read as the year 2106"), (9, "Support 日本語 names")];
        scene.tell(None, started());
        scene.tell(None, Event::Quota { remaining: 4812, limit: 5000 });
        scene.tell(
            None,
            Event::Queue(queue.map(|(n, title)| Queued { issue: IssueNumber(n), title: title.into() }).into()),
        );
        let plan = [("Reproduce it", true), ("Use a signed type", false), ("Add a test", false)];
        for event in [
            Event::Phase(Phase::Working),
            Event::Agent(Activity::Said { text: "The seconds are unsigned, so a negative time wraps around.".into() }),
            Event::Agent(Activity::Plan {
                entries: plan.map(|(text, done)| PlanEntry { text: text.into(), done }).into(),
            }),
            Event::Agent(Activity::ToolCall { title: "cargo test dates".into() }),
            Event::Spent(Usage { tokens: 21_000, usd: 0.14, seconds: 80.0 }),
            Event::Phase(Phase::Checking),
            Event::CheckFinished { name: "lint".into(), outcome: CheckOutcome::Passed, seconds: 2.0 },
            Event::CheckStarted { name: "test".into() },
        ] {
            scene.tell(Some(8), event);
        }
        scene
    }

    fn tell(&mut self, issue: Option<u32>, event: Event) {
        self.board.apply(issue.map(IssueNumber), &event, &clock());
    }

    fn press(&mut self, keys: &str) -> Vec<Effect> {
        self.focus.settle(&self.board);
        keys.chars().filter_map(|key| self.focus.press(KeyCode::Char(key).into(), &self.board)).collect()
    }

    fn picture(&mut self, width: u16, height: u16) -> String {
        let mut later = clock();
        later.now += jiff::SignedDuration::from_secs(95);
        self.focus.settle(&self.board);
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| view::draw(frame, &self.board, &mut self.focus, &later)).unwrap();
        terminal.backend().to_string()
    }
}

#[test]
fn an_idle_board_shows_the_workspace() {
    let mut scene = Scene::default();
    scene.tell(None, started());
    scene.tell(None, Event::Idle);
    insta::assert_snapshot!(scene.picture(80, 24));
}

#[test]
fn a_busy_board_follows_the_work() {
    insta::assert_snapshot!("busy_80x24", Scene::busy().picture(80, 24));
    insta::assert_snapshot!("busy_120x32", Scene::busy().picture(120, 32));
}

#[test]
fn a_pause_and_a_warning_stay_in_view() {
    let mut scene = Scene::busy();
    scene.tell(None, Event::Warning("bubblewrap does not work here, so Landlock is used".into()));
    (0..500).for_each(|count| scene.tell(None, Event::Info(format!("{count} issues wait for a vouch"))));
    scene.tell(None, Event::Paused { reason: "the model's quota is spent".into(), until: Some(clock().now) });
    scene.press("jjj");
    insta::assert_snapshot!(scene.picture(80, 24));
}

#[test]
fn help_lists_the_keys() {
    let mut scene = Scene::busy();
    scene.press("?");
    insta::assert_snapshot!(scene.picture(80, 24));
}

#[test]
fn any_size_can_be_drawn() {
    for keys in ["", "?", "m", "jd"] {
        let mut scene = Scene::busy();
        scene.press(keys);
        for (width, height) in [(1, 1), (3, 40), (12, 6), (200, 2)] {
            assert_eq!(scene.picture(width, height).lines().count(), usize::from(height));
        }
    }
}

#[test]
fn keys_ask_only_for_what_applies() {
    let asked = Scene::busy().press("nras jsar jjnsa jsrn").into_iter();
    let expected = [
        Directive::Stop { issue: IssueNumber(8) },
        Directive::Retry { issue: Some(IssueNumber(4)), fresh: false },
        Directive::Approve { issue: IssueNumber(7), partial: false },
        Directive::Start { issue: IssueNumber(9) },
    ];
    assert_eq!(asked.collect::<Vec<_>>(), expected.map(Effect::Send));
}

#[test]
fn discarding_asks_first() {
    let mut scene = Scene::busy();
    assert_eq!(scene.press("jdnyd"), []);
    assert!(scene.picture(80, 24).contains("Discard the work on #4?"));
    assert_eq!(scene.press("y"), [Effect::Send(Directive::Discard { issue: IssueNumber(4) })]);
}

#[test]
fn control_c_quits_from_anywhere() {
    let mut scene = Scene::busy();
    assert_eq!(scene.press("qjd"), [Effect::Quit]);
    let control_c = KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL);
    assert_eq!(scene.focus.press(control_c, &scene.board), Some(Effect::Interrupt));
}

#[test]
fn the_board_stays_small_however_much_happens() {
    let mut scene = Scene::busy();
    (100..1100).for_each(|number| scene.board.load(&merged(number), &clock()));
    scene.board.tidy();
    (0..5_000).for_each(|count| scene.tell(Some(8), Event::Info(format!("line {count}"))));

    assert!(scene.board.cards.len() < 100 && scene.board.cards[&IssueNumber(8)].feed.len() <= 300);
    let picture = scene.picture(80, 24);
    assert!(picture.contains("DONE (1002)") && picture.contains("line 4999"), "{picture}");
}

#[test]
fn new_lines_do_not_move_a_feed_that_is_scrolled_back() {
    let mut scene = Scene::busy();
    (0..400).for_each(|count| scene.tell(Some(8), Event::Info(format!("line {count}"))));
    scene.focus.settle(&scene.board);
    scene.focus.press(KeyCode::PageUp.into(), &scene.board);
    let before = scene.picture(80, 24);

    scene.tell(Some(8), Event::Info("the latest".into()));

    assert!(before.contains("line 389") && !before.contains("line 390"), "{before}");
    assert_eq!(scene.picture(80, 24), before);
}

#[test]
fn a_lost_election_leaves_no_card() {
    let mut scene = Scene::busy();
    scene.tell(Some(8), Event::Finished { summary: "another instance has it".into(), job: None });
    assert!(!scene.picture(80, 24).contains("#8"));
}

#[test]
fn the_summary_has_the_paths_the_warnings_and_this_runs_results() {
    let mut scene = Scene::busy();
    scene.tell(None, Event::Warning("the disk is nearly full".into()));
    scene.tell(Some(7), Event::Finished { summary: "held".into(), job: Some(Box::new(held())) });
    insta::assert_snapshot!(anstream::adapter::strip_str(&scene.board.summary(&clock())));
}
