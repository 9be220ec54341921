//! Makes long text short, on character boundaries and never above the limit.

use std::borrow::Cow;

use super::{for_terminal, pattern};

const LINES_BEFORE_ERROR: usize = 3;
const LINES_AFTER_ERROR: usize = 10;
/// One line of a log, such as minified code, must not crowd out the others.
const MAX_LINE_BYTES: usize = 1000;

/// At most `max_chars` characters, the last of which is `…` if any were left out.
pub fn cut(text: &str, max_chars: usize) -> Cow<'_, str> {
    if text.chars().nth(max_chars).is_none() {
        return text.into();
    }
    max_chars.checked_sub(1).map(|kept| text.chars().take(kept).chain(['…']).collect()).unwrap_or_default()
}

/// At most `max_bytes`: the start, a line that says how much was left out, and the end.
pub fn head_and_tail(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let Some(room) = max_bytes.checked_sub(gap(text.len(), "byte").len() + 1) else {
        return text[..text.floor_char_boundary(max_bytes)].into();
    };
    let head = text.floor_char_boundary(room / 2);
    let tail = text.ceil_char_boundary(text.len() - (room - head));
    format!("{}\n{}{}", &text[..head], gap(tail - head, "byte"), &text[tail..]).into()
}

/// At most `max_bytes` of a check's or CI job's log: what surrounds the first errors, and the end.
pub fn telling_part(log: &str, max_bytes: usize) -> String {
    let lines: Vec<Cow<str>> = log.trim_start_matches('\u{feff}').trim_end().lines().map(as_shown).collect();
    if lines.iter().map(|line| line.len() + 1).sum::<usize>() <= max_bytes {
        return lines.join("\n");
    }
    let longest_line = MAX_LINE_BYTES.min(max_bytes / 4);
    let shortened = |n: usize| head_and_tail(&lines[n], longest_line);
    let gap_cost = gap(lines.len(), "line").len();

    let mut kept = vec![false; lines.len()];
    let mut spent = gap_cost;
    let mut keep = |wanted: &mut dyn Iterator<Item = usize>, limit: usize| {
        for n in wanted {
            if kept[n] {
                continue;
            }
            let stands_alone = n > 0 && !kept[n - 1] && kept.get(n + 1) == Some(&false);
            let cost = shortened(n).len() + 1 + if stands_alone { gap_cost } else { 0 };
            if spent + cost > limit {
                break;
            }
            (kept[n], spent) = (true, spent + cost);
        }
    };
    // In GitHub Actions, what follows the last failed step is only tidying up.
    let end = lines.iter().rposition(|line| line.starts_with("##[error]")).map_or(lines.len(), |n| n + 1);
    let errors = (0..end).filter(|&n| is_error(&lines[n]));
    let mut around = errors.flat_map(|n| n.saturating_sub(LINES_BEFORE_ERROR)..end.min(n + 1 + LINES_AFTER_ERROR));
    keep(&mut (0..end).rev(), max_bytes / 3);
    keep(&mut around, max_bytes);
    keep(&mut (0..end).rev(), max_bytes);

    let (mut part, mut next) = (String::new(), 0);
    for run in kept.chunk_by(|a, b| a == b) {
        match run[0] {
            true => part.extend((next..next + run.len()).flat_map(|n| [shortened(n), "\n".into()])),
            false => part.push_str(&gap(run.len(), "line")),
        }
        next += run.len();
    }
    head_and_tail(part.trim_end(), max_bytes).into_owned()
}

/// What a terminal would be left showing, less the timestamp that CI puts in front.
fn as_shown(line: &str) -> Cow<'_, str> {
    let stamp = pattern!(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z ?").find(line);
    let line = &line[stamp.map_or(0, |stamp| stamp.end())..];
    for_terminal(line.trim_end().rsplit('\r').next().unwrap_or_default())
}

/// Whether a line of a log looks like the report of an error.
pub fn is_error(line: &str) -> bool {
    let alarming = pattern!(concat!(
        r"(?-u)(?i:(?:^|[ \t\[])(?:errors?|fail(?:ed|ures?)?|fatal|panic(?:ked)?|traceback)(?:$|[ \t:!\[\]]))",
        r"|[a-z](?:Error|Exception)\b|^\s*not ok |^E  |ERR!|\*\*\* |(?u:[✗✕✖●])",
    ));
    // A passing test may have any word in its name.
    let calming = pattern!(r"(?-u)\.\.\. ok$|\bPASS(?:ED)?\b|^\s*(?:ok |(?u:[✓✔]))|\b0 (?:errors|failed|failures)");
    alarming.is_match(line) && !calming.is_match(line)
}

fn gap(count: usize, unit: &str) -> String {
    format!("[… {count} {unit}{} left out …]\n", if count == 1 { "" } else { "s" })
}
