//! Rewrites Markdown so that it only shows: no mention, reference, image, HTML or command, and no block left open.
//!
//! The parser says which parts are code. Those stay as they are, and the rest is escaped where it would act.
//! Escaping can change how the text parses, so this is repeated until nothing changes.
//!
//! Comments are also read by programs that know no more of Markdown than fences and backticks. Code is left
//! alone only where they too would see code. Text that does not settle, or whose fences they would pair
//! differently, is quoted whole.

use std::ops::Range;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use regex::Captures;

use super::characters::{BREAK, without_invisible};
use super::pattern;
use super::quote::{LONGEST_DELIMITER, code, fenced, longest_run, quotable, span};
use super::references::{defused, has_reference};

const MAX_PASSES: usize = 6;

pub fn blocks(markdown: &str) -> String {
    settled(markdown.trim()).unwrap_or_else(|| fenced(markdown))
}

/// For one line that will stand in a list item or a table cell.
pub fn inline(line: &str) -> String {
    // After a word, nothing can open a block.
    const LEAD: &str = "a ";
    let Some(settled) = settled(&format!("{LEAD}{line}")) else { return code(line) };
    let mut escaped = Rewrite::new(&settled);
    for (event, range) in Parser::new(&settled).into_offset_iter() {
        match event {
            Event::Code(text) if text.contains('|') => escaped.replace(range, code(&text)),
            Event::Code(_) => escaped.keep(range),
            _ => {}
        }
    }
    let pipes = |prose: &str| {
        let ends_cell = pattern!(r"\\\\|\\?\|");
        ends_cell.replace_all(prose, |found: &Captures| if &found[0] == r"\\" { r"\\" } else { "&#124;" }).into_owned()
    };
    let escaped = escaped.finish(pipes);
    let opener = pattern!(r"^(?:([0-9]+)([.)](?:\s|$))|(>|#+(?:\s|$)|[-+*]\s|[-*_=\s]+$|~~~|/bib|\[[^\]]*\]:))");
    opener.replace(&escaped[LEAD.len()..], r"$1\$2$3").into_owned()
}

fn settled(markdown: &str) -> Option<String> {
    let mut text = quotable(markdown).into_owned();
    for _ in 0..MAX_PASSES {
        let (next, fences_are_plain) = pass(&text);
        if next == text {
            return fences_are_plain.then_some(text);
        }
        text = next;
    }
    None
}

/// The text rewritten once, and whether every line that looks like a fence is one.
fn pass(text: &str) -> (String, bool) {
    let mut events = Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter();
    let mut rewrite = Rewrite::new(text);
    let mut plain_fences = Vec::new();
    for (_, definition) in events.reference_definitions().iter() {
        rewrite.escape_at(definition.span.start);
    }
    while let Some((event, range)) = events.next() {
        let source = &text[range.clone()];
        match event {
            Event::Start(Tag::CodeBlock(kind)) => {
                let content = events.by_ref().take_while(|(event, _)| *event != Event::End(TagEnd::CodeBlock));
                let content_end = content.last().map_or(range.start, |(_, last)| last.end);
                let is_fenced = matches!(kind, CodeBlockKind::Fenced(_));
                match is_fenced.then(|| plain_fence(text, &range, content_end)).flatten() {
                    Some(closer) => {
                        plain_fences.push(range.clone());
                        rewrite.replace(range, format!("{source}{closer}"));
                    }
                    None => rewrite.replace(range, defused(source).replace("<!--", &format!("<{BREAK}!--"))),
                }
            }
            Event::Code(content) => {
                let delimiter = source.len() - source.trim_start_matches('`').len();
                let is_plain = !source.contains('\n') && longest_run(&content) < delimiter;
                let plain = if is_plain { source.to_owned() } else { span(&quotable(&content)) };
                rewrite.replace(range, plain);
            }
            Event::Start(Tag::Link { link_type, dest_url, .. }) => {
                let acts = has_reference(&format!("/{}", percent_decode_str(&dest_url).decode_utf8_lossy()));
                match link_type {
                    LinkType::Autolink if acts || source.contains('`') => rewrite.replace(range, span(&dest_url)),
                    LinkType::Autolink => rewrite.keep(range),
                    LinkType::Inline if acts => rewrite.escape_at(range.start),
                    _ => {}
                }
            }
            Event::Text(shown) if source.starts_with('&') && source != &*shown => {
                let spells = |c: char| c.is_ascii() && !"<>&\"'`|".contains(c);
                if shown.contains(spells) || without_invisible(&shown) != *shown {
                    rewrite.replace(range.start..range.start + 1, "&amp;".into());
                } else {
                    rewrite.keep(range);
                }
            }
            // GitHub finds tables in more places than the parser does, and a cell's edge would split a code span.
            Event::Text(_) if is_table_rule(text, &range) => rewrite.escape_at(range.start),
            _ => {}
        }
    }

    let mut fence_like = pattern!(r"(?m)^ {0,3}(?:`{3,}[^`\n]*|~{3,}[^\n]*)$").find_iter(text);
    let fences_are_plain = fence_like.all(|line| {
        let block = plain_fences.get(plain_fences.partition_point(|block| block.end <= line.start()));
        block.is_some_and(|block| block.start < line.end())
    });
    (rewrite.finish(escape_prose), fences_are_plain)
}

/// If the block's fences stand alone at the margin: what must be added to close it.
fn plain_fence(text: &str, block: &Range<usize>, content_end: usize) -> Option<String> {
    let line_start = text[..block.start].rfind('\n').map_or(0, |at| at + 1);
    let mut lines = text[line_start..block.end].lines();
    let opener = pattern!(r"^( {0,3})(`{3,}|~{3,})[^`]*$").captures(lines.next()?)?;
    let fence = Some(&opener[2]).filter(|fence| fence.len() <= LONGEST_DELIMITER)?;
    let closes = |line: &str| pattern!(r"^ {0,3}[`~]+\s*$").is_match(line) && line.trim_start().starts_with(fence);
    match lines.find(|line| closes(line)) {
        Some(_) => (lines.next().is_none() && text[content_end..block.end].contains(fence)).then(String::new),
        None => (block.end == text.len()).then(|| format!("\n{}{fence}", &opener[1])),
    }
}

fn is_table_rule(text: &str, range: &Range<usize>) -> bool {
    let begins_line = || text[..range.start].trim_end_matches([' ', '\t', '>']).ends_with('\n');
    pattern!(r"^[|: \t]*-[-|: \t]*$").is_match(&text[range.clone()]) && begins_line()
}

fn escape_prose(prose: &str) -> String {
    let active = pattern!(concat!(
        r#"(?<url>(?:https?://|www\.)[^\s<>`|()\[\]\\]*[^\s<>`|()\[\]\\.,;:!?*_~'"])"#,
        r"|\\\\|(?<tick>\\?`)|(?<tag>\\?<)(?<name>[A-Za-z/!?]\[?)?",
        r"|(?<image>!\[)|(?<footnote>\[\^[^\s\[\]`<]+\]):|(?m:^)(?<indent>[ \t]*)/bib",
    ));
    let escaped = active.replace_all(prose, |found: &Captures| {
        let part = |name| found.name(name).map(|part| part.as_str());
        if let Some(url) = part("url").filter(|url| has_reference(url)) {
            // A break would spoil the address for whoever copies it.
            span(url)
        } else if let Some(name) = part("name") {
            format!("&lt;{name}")
        } else if let Some(label) = part("footnote") {
            format!(r"{label}\:")
        } else if let Some(indent) = part("indent") {
            format!(r"{indent}\/bib")
        } else {
            part("tick").map(|_| "&#96;").or(part("image").map(|_| r"!\[")).unwrap_or(&found[0]).to_owned()
        }
    });
    // Code spans and entities that were just written are left for the next pass to recognise.
    if escaped == prose { defused(prose).into_owned() } else { escaped.into_owned() }
}

/// Parts of a text that have been dealt with. The rest is prose.
struct Rewrite<'a> {
    text: &'a str,
    parts: Vec<(Range<usize>, String)>,
}

impl<'a> Rewrite<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, parts: Vec::new() }
    }

    fn replace(&mut self, range: Range<usize>, with: String) {
        self.parts.push((range, with));
    }

    fn keep(&mut self, range: Range<usize>) {
        self.replace(range.clone(), self.text[range].to_owned());
    }

    fn escape_at(&mut self, at: usize) {
        self.replace(at..at, "\\".into());
    }

    fn finish(mut self, escape: impl Fn(&str) -> String) -> String {
        self.parts.sort_by_key(|(range, _)| range.start);
        let (mut result, mut done, mut after_code) = (String::with_capacity(self.text.len()), 0, 0);
        for (range, with) in self.parts {
            if range.start < done {
                continue;
            }
            result += &escape(&self.text[done..range.start]);
            if with.starts_with('`') {
                // GitHub reads an address up to the next space, over any backtick in its way.
                let word = result[after_code..].rsplit([' ', '\t', '\n']).next().unwrap_or_default();
                if self.text[range.clone()].starts_with('`') && (word.contains("://") || word.contains("www.")) {
                    result.push(' ');
                }
                after_code = result.len() + with.len();
            }
            result += &with;
            done = range.end;
        }
        result + &escape(&self.text[done..])
    }
}
