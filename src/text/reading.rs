//! Reads people's Markdown as the page shows it.

use std::collections::HashSet;
use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::characters::{unix_lines, without_invisible};
use super::pattern;

const GITHUB: Options = Options::ENABLE_TABLES.union(Options::ENABLE_FOOTNOTES);

/// What a reader of the page could see, so that nobody vouches for words that were hidden from them.
///
/// HTML comments and tags, link definitions and titles, images' descriptions and invisible characters go.
/// Code stays whole, but for Unicode's tag characters: their one use there is to spell out hidden text.
pub fn visible(markdown: &str) -> String {
    let source = unix_lines(markdown);
    let events: Vec<_> = Parser::new_ext(&source, GITHUB).into_offset_iter().collect();
    let cited: HashSet<String> = events
        .iter()
        .filter_map(|(event, _)| if let Event::FootnoteReference(label) = event { Some(label) } else { None })
        .map(|label| label.to_lowercase())
        .collect();

    let mut page = Page { source: &source, shown: String::new(), done: 0, html: Html::default() };
    let mut links = Vec::new();
    for (event, range) in events {
        let text = &source[range.clone()];
        match event {
            Event::End(TagEnd::Link) => {
                if let Some(address) = links.pop().flatten() {
                    page.put(page.done..range.end, &format!("]({address})"));
                }
            }
            Event::Start(Tag::Link { link_type, dest_url, .. }) => {
                let is_bare = matches!(link_type, LinkType::Autolink | LinkType::Email);
                let is_empty = text[1..].trim_start().starts_with(']');
                let is_shown = !is_bare && !is_empty && range.start >= page.done;
                links.push(is_shown.then(|| address(&dest_url)));
                match (is_bare, is_empty) {
                    (true, _) => page.put(range, &without_invisible(text)),
                    (_, true) => page.put(range, ""),
                    _ => page.put(range.start..range.start + 1, "["),
                }
            }
            _ if range.start < page.done => {}
            Event::Start(Tag::Image { dest_url, .. }) => page.put(range, &format!("![]({})", address(&dest_url))),
            Event::Start(Tag::FootnoteDefinition(label)) if !cited.contains(&label.to_lowercase()) => {
                page.put(range, "");
            }
            Event::Start(Tag::CodeBlock(kind)) => {
                // After a fence, only the language's name has any effect on the page.
                let info = pattern!(r"^((?:`{3,}|~{3,})[ \t]*[A-Za-z0-9_+#.-]{0,20})[^\n]*");
                let block = if kind.is_fenced() { info.replace(text, "$1") } else { text.into() };
                page.put_code(range, &block);
            }
            Event::Code(_) => page.put_code(range, text),
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                page.put(range.start..range.start, "");
                page.shown += &without_invisible(&page.html.read(text));
                page.done = range.end;
            }
            Event::Text(shown) if without_invisible(&shown).is_empty() => page.put(range, ""),
            Event::Text(_) | Event::FootnoteReference(_) => page.put(range, &without_invisible(text)),
            _ => {}
        }
    }
    page.put(source.len()..source.len(), "");
    page.shown
}

/// For each line that starts with the word `/bib`, outside quotations, code and HTML: the source after that
/// word, up to the next such line or the end.
pub fn commands(markdown: &str) -> Vec<String> {
    const WORD: &str = "/bib";
    let source = unix_lines(markdown);
    let begins_command = |at: usize| {
        let is_word =
            source[at..].strip_prefix(WORD).is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        is_word && source[..at].trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|c| c == '\n')
    };
    let (mut starts, mut html, mut quoted_until) = (Vec::new(), Html::default(), 0);
    for (event, range) in Parser::new_ext(&source, GITHUB).into_offset_iter() {
        match event {
            Event::Start(Tag::BlockQuote(_) | Tag::CodeBlock(_) | Tag::Image { .. } | Tag::FootnoteDefinition(_)) => {
                quoted_until = range.end.max(quoted_until);
            }
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => drop(html.read(&source[range])),
            Event::Text(_) if range.start >= quoted_until && html.is_plain() && begins_command(range.start) => {
                starts.push(range.start);
            }
            _ => {}
        }
    }
    let ends = starts.iter().copied().skip(1).chain([source.len()]);
    starts.iter().zip(ends).map(|(start, end)| source[start + WORD.len()..end].trim().to_owned()).collect()
}

/// A reader can see where a link leads, but one with spaces in it is a sentence.
fn address(destination: &str) -> String {
    if destination.contains(char::is_whitespace) { String::new() } else { without_invisible(destination).into() }
}

struct Page<'a> {
    source: &'a str,
    shown: String,
    /// How much of the source has been dealt with.
    done: usize,
    html: Html,
}

impl Page<'_> {
    /// Shows `text` for `range`. What lies between such ranges is Markdown's own punctuation, which stays, or
    /// words that it drops: definitions, and cells beyond a table's width.
    fn put(&mut self, range: Range<usize>, text: &str) {
        if range.start < self.done {
            return;
        }
        if !self.html.in_comment {
            let between = &self.source[self.done..range.start];
            self.shown += &pattern!(r"\[[^^\n][^\n]*|[^\n -@\[-`{-~\t][^\n]*").replace_all(between, "");
            self.shown += text;
        }
        self.done = range.end;
    }

    fn put_code(&mut self, range: Range<usize>, code: &str) {
        self.put(range, &pattern!(r"[\u{e0000}-\u{e0fff}]+").replace_all(code, ""));
    }
}

/// Raw HTML, whose comments and elements can stay open from one piece to a later one.
#[derive(Default)]
struct Html {
    in_comment: bool,
    open_quotations: usize,
}

impl Html {
    fn is_plain(&self) -> bool {
        !self.in_comment && self.open_quotations == 0
    }

    /// The text in this piece, and the addresses of its images and links.
    fn read(&mut self, piece: &str) -> String {
        let markup = pattern!(concat!(
            r"(?s)(?<comment><!--(?:-?>|.*?(?:-->|\z)))|<[!?][^>]*>?",
            r#"|<(?<end>/)?(?<name>[A-Za-z][A-Za-z0-9-]*)(?:=\s*"[^"]*"?|=\s*'[^']*'?|[^>])*>?"#,
        ));
        let piece = format!("{}{piece}", if std::mem::take(&mut self.in_comment) { "<!-- " } else { "" });
        let text = markup.replace_all(&piece, |found: &regex::Captures| {
            self.in_comment = found.name("comment").is_some() && !found[0].ends_with("-->");
            let name = found.name("name").map(|name| name.as_str().to_ascii_lowercase()).unwrap_or_default();
            let link =
                || Some(pattern!(r#"\s(?:src|href)=["']?(https?://[^\s"'>]+)"#).captures(&found[0])?[1].to_owned());
            match (name.as_str(), found.name("end")) {
                ("blockquote" | "pre" | "code", None) => self.open_quotations += 1,
                ("blockquote" | "pre" | "code", Some(_)) => {
                    self.open_quotations = self.open_quotations.saturating_sub(1)
                }
                ("img" | "video", None) => return link().map(|url| format!("![]({url})")).unwrap_or_default(),
                ("a", None) => return link().map(|url| format!("<{url}> ")).unwrap_or_default(),
                ("br", _) | ("td" | "th" | "li" | "p" | "summary", Some(_)) => return " ".into(),
                _ => {}
            }
            String::new()
        });
        text.into_owned()
    }
}
