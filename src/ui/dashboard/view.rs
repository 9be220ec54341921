//! Draws a board. The picture depends on the board, the focus and the clock, and on nothing else.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Modifier, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, List, ListState, Padding, Paragraph};

use super::board::{Board, Message};
use super::card::Card;
use super::keys::{ACTIONS, Focus, Overlay};
use crate::event::PlanEntry;
use crate::model::{IssueNumber, Usage};
use crate::text;
use crate::ui::entry::{Entry, Mark};
use crate::ui::narrator::{check_mark, pause};
use crate::ui::summary::Stage;
use crate::ui::words::{self, Clock};

type Lines = Vec<Line<'static>>;

const PLAN_ROWS: usize = 4;

pub fn draw(frame: &mut Frame, board: &Board, focus: &mut Focus, clock: &Clock) {
    let Rect { width, height, .. } = frame.area();
    let paused =
        board.pause.iter().flat_map(|(reason, until)| wrap(Mark::Warning, &pause(reason, *until, clock), width));
    let paused: Lines = paused.take(2).collect();
    let news = latest_messages(board, width, usize::from(height / 6), clock);
    let rows = [Length(1), Length(paused.len() as u16), Fill(1), Length(news.len() as u16), Length(1)];
    let [top, banner, middle, bottom, keys] = frame.area().layout(&Layout::vertical(rows));
    let [left, right] = middle.layout(&Layout::horizontal([Length((width * 2 / 5).min(50)), Fill(1)]));

    draw_header(frame, top, board);
    frame.render_widget(Paragraph::new(paused), banner);
    draw_issues(frame, left, board, focus);
    let selected = focus.selected.and_then(|issue| board.cards.get_key_value(&issue));
    match selected {
        Some((issue, card)) => draw_card(frame, right, *issue, card, focus, clock),
        None => draw_empty(frame, right, board),
    }
    frame.render_widget(Paragraph::new(news), bottom);
    frame.render_widget(footer(selected.map(|(_, card)| card), focus), keys);
    match focus.overlay {
        Some(Overlay::Help) => draw_popup(frame, "Keys", help()),
        Some(Overlay::ConfirmDiscard(issue)) => {
            let question = format!("Discard the work on #{issue}? Its worktree and unpublished commits are removed.");
            let answers = [Line::default(), hints([("y", "discard"), ("any other key", "keep")])];
            draw_popup(frame, "Discard", wrap(Mark::Question, &question, 50).into_iter().chain(answers).collect());
        }
        Some(Overlay::Messages) => draw_messages(frame, middle.union(bottom), board, focus, clock),
        None => {}
    }
}

fn panel(title: &str) -> Block<'static> {
    let title = Line::styled(format!(" {title} "), Style::new().bold().not_dim());
    Block::bordered().border_type(BorderType::Rounded).border_style(Modifier::DIM).title(title)
}

/// Draws a panel and returns the room inside it.
fn open_panel(frame: &mut Frame, area: Rect, title: &str) -> Rect {
    let block = panel(&text::cut(title, usize::from(area.width).saturating_sub(4))).padding(Padding::horizontal(1));
    frame.render_widget(Clear, area);
    frame.render_widget(&block, area);
    block.inner(area)
}

/// The same look as in the plain log.
fn style(mark: Mark) -> Style {
    let (log, mut style) = (mark.style(), Style::new());
    if let Some(anstyle::Color::Ansi(colour)) = log.get_fg_color() {
        style = style.fg(Color::Indexed(colour as u8));
    }
    match log.get_effects() {
        anstyle::Effects::BOLD => style.bold(),
        anstyle::Effects::DIMMED => style.dim(),
        _ => style,
    }
}

fn wrap(mark: Mark, text: &str, width: u16) -> Lines {
    let first = format!("{} ", mark.symbol());
    let rest = if matches!(mark, Mark::Said | Mark::Thought) { &first } else { "  " };
    let options = textwrap::Options::new(width.into()).initial_indent(&first).subsequent_indent(rest);
    textwrap::wrap(text, options).into_iter().map(|row| Line::styled(row.into_owned(), style(mark))).collect()
}

fn wrap_entry(entry: &Entry, width: u16) -> Lines {
    wrap(entry.mark, entry.text(), width)
}

fn paragraph(text: &str, width: u16, style: impl Into<Style> + Copy) -> Lines {
    let rows = textwrap::wrap(text, usize::from(width)).into_iter().filter(|row| !row.is_empty());
    rows.map(|row| Line::styled(row.into_owned(), style)).collect()
}

/// Shows the end of a list of rows, given last first, and holds `scroll` to what there is.
fn draw_tail(frame: &mut Frame, area: Rect, last_first: impl Iterator<Item = Line<'static>>, scroll: &mut usize) {
    let height = usize::from(area.height);
    let rows: Lines = last_first.take(height + *scroll).collect();
    *scroll = rows.len().saturating_sub(height);
    frame.render_widget(Paragraph::new(rows.into_iter().skip(*scroll).rev().collect::<Lines>()), area);
}

fn draw_header(frame: &mut Frame, area: Rect, board: &Board) {
    let quota = board.quota.map_or_else(Line::default, |(remaining, limit)| {
        let mark = if remaining < limit / 10 { Mark::Warning } else { Mark::Detail };
        Line::styled(format!(" GitHub quota {remaining}/{limit} "), style(mark))
    });
    let [left, right] = area.layout(&Layout::horizontal([Fill(1), Length(quota.width() as u16)]));
    let state = match board {
        _ if board.is_working() => "working",
        Board { pause: Some(_), .. } => "paused",
        Board { idle: true, .. } => "idle",
        _ if board.opening.is_empty() => "starting",
        _ => "looking for work",
    };
    frame.render_widget(Line::from(vec![" bib ".bold(), board.place.as_str().into(), "  ".into(), state.dim()]), left);
    frame.render_widget(quota, right);
}

fn stage_mark(stage: Stage) -> Mark {
    match stage {
        Stage::Working => Mark::Step,
        Stage::Waiting => Mark::Question,
        Stage::Queued => Mark::Info,
        Stage::InReview => Mark::Good,
        Stage::Done => Mark::Detail,
    }
}

fn draw_issues(frame: &mut Frame, area: Rect, board: &Board, focus: &Focus) {
    let order = board.in_order();
    let room = usize::from(area.width).saturating_sub(3);
    let (mut rows, mut state) = (Vec::new(), ListState::default());
    for section in order.chunk_by(|one, other| one.0 == other.0) {
        let stage = section[0].0;
        let count = section.len() + if stage == Stage::Done { board.shelved.len() } else { 0 };
        rows.push(Line::styled(format!("{stage} ({count})").to_uppercase(), style(stage_mark(stage)).bold()));
        for (_, issue) in section {
            if focus.selected == Some(*issue) {
                state.select(Some(rows.len()));
            }
            rows.push(Line::raw(text::cut(&format!(" #{issue} {}", board.cards[issue].title), room).into_owned()));
        }
    }
    let list = List::new(rows).block(panel("Issues")).highlight_symbol("›").highlight_style(Modifier::REVERSED);
    frame.render_stateful_widget(list.scroll_padding(2), area, &mut state);
}

fn draw_empty(frame: &mut Frame, area: Rect, board: &Board) {
    let inside = open_panel(frame, area, "No issue yet");
    let mut rows: Lines = board.opening.iter().flat_map(|entry| wrap_entry(entry, inside.width)).collect();
    if board.idle {
        rows.push(Line::default());
        rows.extend(wrap(Mark::Info, "No issue is ready. `bib queue --all` says why.", inside.width));
    }
    frame.render_widget(Paragraph::new(rows), inside);
}

fn draw_card(frame: &mut Frame, area: Rect, issue: IssueNumber, card: &Card, focus: &mut Focus, clock: &Clock) {
    let inside = open_panel(frame, area, &format!("#{issue} {}", card.title));
    let mut facts = facts(card, inside.width, clock);
    if !card.feed.is_empty() {
        facts.truncate(usize::from(inside.height) * 2 / 3);
        facts.push(Line::default());
    }
    let [above, below] = inside.layout(&Layout::vertical([Length(facts.len() as u16), Fill(1)]));
    frame.render_widget(Paragraph::new(facts), above);
    // Under an overlay, the scrolling is the overlay's.
    let mut at_end = 0;
    let scroll = if focus.overlay.is_none() { &mut focus.scroll } else { &mut at_end };
    focus.end = (*scroll > 0).then(|| focus.end.unwrap_or(card.forgotten + card.feed.len()));
    let feed = card.feed.iter().take(focus.end.map_or(usize::MAX, |end| end.saturating_sub(card.forgotten)));
    draw_tail(frame, below, feed.rev().flat_map(|entry| wrap_entry(entry, inside.width).into_iter().rev()), scroll);
}

fn facts(card: &Card, width: u16, clock: &Clock) -> Lines {
    let mut rows = paragraph(&card.note(), width, style(stage_mark(card.stage())).bold());
    let elapsed = card.live.as_ref().map(|live| clock.now.duration_since(live.since).as_secs() as f64);
    let usage = Usage { seconds: elapsed.unwrap_or(card.usage.seconds), ..card.usage };
    rows.extend(paragraph(&words::usage(usage), width, Modifier::DIM));
    let job = card.job.as_ref().filter(|_| card.live.is_none());
    rows.extend(job.iter().flat_map(|job| paragraph(&job.url, width, Modifier::DIM)));
    for (name, outcome) in &card.checks {
        rows.extend(match outcome {
            Some(outcome) => wrap(check_mark(*outcome), &format!("{name} {outcome}"), width),
            None => wrap(Mark::Step, &format!("{name} is running"), width),
        });
    }
    rows.extend(job.and_then(|job| job.proof).iter().flat_map(|proof| wrap(Mark::Info, &proof.to_string(), width)));
    rows.extend(job.iter().flat_map(|job| paragraph(&job.remark, width, Style::new())));
    rows.extend(card.live.iter().flat_map(|live| plan(&live.plan, width)));
    rows
}

/// The steps around the one that is under way.
fn plan(steps: &[PlanEntry], width: u16) -> impl Iterator<Item = Line<'static>> {
    let current = steps.iter().position(|step| !step.done).unwrap_or(steps.len());
    let first = current.saturating_sub(1).min(steps.len().saturating_sub(PLAN_ROWS));
    steps.iter().enumerate().skip(first).take(PLAN_ROWS).map(move |(index, step)| {
        let row = format!("[{}] {}", if step.done { 'x' } else { ' ' }, step.text);
        let row = Line::raw(text::cut(&row, width.into()).into_owned());
        if index == current { row } else { row.dim() }
    })
}

fn wrap_message(message: &Message, width: u16, clock: &Clock) -> Lines {
    let Some((first, rest)) = message.entries.split_first() else { return Vec::new() };
    let issue = message.issue.map(|issue| format!("#{issue} ")).unwrap_or_default();
    let mut rows = wrap(first.mark, &format!("{} {issue}{}", clock.moment(message.at), first.text()), width);
    rows.extend(rest.iter().flat_map(|entry| wrap_entry(entry, width)));
    rows
}

/// The latest warning keeps its place whatever is said after it.
fn latest_messages(board: &Board, width: u16, room: usize, clock: &Clock) -> Lines {
    let latest = board.warnings.back().into_iter().chain(board.notes.back()).chain(board.warnings.iter().rev().skip(1));
    let most = if board.warnings.is_empty() || board.notes.is_empty() { room } else { room.div_ceil(2) };
    latest.flat_map(|message| wrap_message(message, width, clock).into_iter().take(most)).take(room).collect()
}

fn draw_messages(frame: &mut Frame, area: Rect, board: &Board, focus: &mut Focus, clock: &Clock) {
    let inside = open_panel(frame, area, "Messages");
    let opening = board.opening.iter().flat_map(|entry| wrap_entry(entry, inside.width));
    let messages = board.messages().into_iter().flat_map(|message| wrap_message(message, inside.width, clock));
    draw_tail(frame, inside, opening.chain(messages).rev(), &mut focus.scroll);
}

fn hints<'a>(hints: impl IntoIterator<Item = (&'a str, &'a str)>) -> Line<'static> {
    hints.into_iter().flat_map(|(key, name)| [format!(" {key}").bold(), format!(" {name} ").dim()]).collect()
}

fn footer(card: Option<&Card>, focus: &Focus) -> Line<'static> {
    if focus.stopping {
        return Line::styled(
            " stopping: ending agents and releasing claims… (Ctrl-C quits at once)",
            style(Mark::Warning),
        );
    }
    if let Some(reply) = &focus.reply {
        return Line::styled(format!(" {reply}"), style(Mark::Step));
    }
    match focus.overlay {
        Some(Overlay::Messages) => hints([("PgUp PgDn", "scroll"), ("any other key", "close")]),
        Some(_) => Line::default(),
        None if focus.scroll > 0 => hints([("PgUp", "earlier"), ("PgDn", "back to the latest")]),
        None => {
            let actions = ACTIONS.iter().filter(|action| card.is_some_and(action.applies));
            let actions = actions.map(|action| (action.key, action.name));
            hints([("?", "keys"), ("q", "quit")].into_iter().chain(actions).chain([("m", "messages")]))
        }
    }
}

fn help() -> Lines {
    let moving = [("↑ ↓ j k", "select an issue"), ("PgUp PgDn", "scroll back through what the agent did")];
    let actions = ACTIONS.iter().map(|action| (action.key, action.help));
    let general =
        [("m", "show all messages and the workspace's paths"), ("q Ctrl-C", "quit; the next start resumes the work")];
    let rows = moving.into_iter().chain(actions).chain(general);
    rows.map(|(key, help)| Line::from(vec![format!("{key:<11}").bold(), Span::raw(help)])).collect()
}

fn draw_popup(frame: &mut Frame, title: &str, rows: Lines) {
    let text = ratatui::text::Text::from(rows);
    let area = frame.area().centered(Length(text.width() as u16 + 4), Length(text.height() as u16 + 2));
    let inside = open_panel(frame, area, title);
    frame.render_widget(text, inside);
}
