use std::path::Path;

use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, TextMergeStream};

use super::{awkward_text, seeded};
use crate::model::Secret;
use crate::text::{Publisher, Secrets, code, commands, fenced, pattern};

fn publisher() -> Publisher {
    let secrets = Secrets::default().with([Secret::new("stand-in_secret-value")]);
    Publisher::new(secrets, Path::new("/home/op/work/1"), vec!["/home/op".into(), "/root".into(), "/".into()])
}

/// With the invisible break shown as `¦`.
fn published(prose: &str) -> String {
    publisher().markdown(prose, 10_000).replace('\u{200b}', "¦")
}

fn acts(text: &str) -> bool {
    pattern!(r"(?i)(^|[^a-z0-9])@[a-z0-9]|(^|[^&])#[0-9]|GH-[0-9]|/issues/[0-9]").is_match(text)
}

/// The words that are left for a reader who knows only fences, backticks and HTML comments.
fn read_simply(markdown: &str) -> String {
    let (mut prose, mut rest) = (String::new(), markdown);
    while let Some(c) = rest.chars().next() {
        let at_margin = markdown[..markdown.len() - rest.len()].chars().next_back().is_none_or(|c| c == '\n');
        let opener = pattern!(r"^ {0,3}(`{3,}|~{3,})[^`\n]*\n").captures(rest).filter(|_| at_margin);
        let skipped = if let Some(opener) = opener {
            let closers = pattern!(r"(?m)^ {0,3}[`~]+[^\S\n]*$").find_iter(&rest[opener[0].len()..]);
            let closer = closers.into_iter().find(|line| line.as_str().trim_start().starts_with(&opener[1]));
            Some(closer.map_or(rest.len(), |line| opener[0].len() + line.end()))
        } else if rest.starts_with("<!--") {
            Some(rest.find("-->").map_or(rest.len(), |at| at + 3))
        } else {
            pattern!("^`+").find(rest).and_then(|ticks| {
                let line = rest[ticks.end()..].split('\n').next()?;
                Some(line.find(ticks.as_str())? + 2 * ticks.len())
            })
        };
        prose.push(if skipped.is_some() { ' ' } else { c });
        rest = &rest[skipped.unwrap_or(c.len_utf8())..];
    }
    prose
}

/// Puts `text` between words of bib's own, and checks that it does nothing there.
fn assert_inert(before: &str, text: &str, after: &str) {
    let page = format!("{before}{text}{after}\n\nThe end.\n\n<!-- ours -->");
    assert!(!text.contains("<!-- issue-bot"), "{page}");
    assert_eq!(commands(&page), [""; 0], "{page}");
    let simply = read_simply(&page);
    assert!(!acts(&simply) && simply.contains("The end."), "{page}");

    let parser = Parser::new_ext(&page, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES);
    assert_eq!(parser.reference_definitions().iter().count(), 0, "{page}");
    let (mut in_code, mut last_words) = (false, String::new());
    for event in TextMergeStream::new(parser) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Start(Tag::Image { .. } | Tag::FootnoteDefinition(_)) => panic!("{page}"),
            Event::Start(Tag::Link { dest_url, .. }) => assert!(!dest_url.contains("/issues/4"), "{page}"),
            Event::Html(html) | Event::InlineHtml(html) => {
                assert!(["<!-- ours -->", "<code>", "</code>"].contains(&&*html), "{page}");
            }
            Event::Text(words) if !in_code => {
                assert!(!acts(&words), "{page}");
                last_words = words.into_string();
            }
            _ => {}
        }
    }
    assert_eq!(last_words, "The end.", "{page}");
}

fn assert_fits_a_cell(text: &str) {
    assert!(!text.contains(['\n', '|']), "{text}");
    assert_inert("| a | b |\n|---|---|\n| ", text, " | b |");
    assert_inert("- ", text, "");
    assert_inert("", text, "");
}

#[test]
fn ordinary_prose_lists_and_code_are_unchanged() {
    for prose in [
        "cat greeting.txt: hello",
        "## Cause\n\n`parse()` dropped the *last* line when a < b && c > d; see snake_case_name & co.",
        "1. Run it:\n   ```sh\n   make test # 12 pass\n   ```\n2. Done\n   - nested `@scope/pkg`\n\n> quoted",
        "```java\n@Override // #12 <b> <!-- note -->\n/bib stop\n```",
        "| a | b |\n|---|:-:|\n| `x \\| y` | 2 |\n\nThen `ls | wc -l`.",
        "Mail ops@example.com, see [the docs](https://example.com/a#part) or <https://example.com>, lodash@4.",
        "Use ``a ` b`` for items[0]: C# &mdash; 長い 👩‍💻 ❤️ src/root/mod.rs /home/operator",
    ] {
        assert_eq!(publisher().markdown(prose, 1000), prose);
    }
    assert_eq!(publisher().line("cat greeting.txt: hello", 100), "cat greeting.txt: hello");
    assert_eq!(publisher().title("Fix `Vec<T>` & friends"), "Fix `Vec<T>` & friends");
}

#[test]
fn what_would_act_is_shown_instead() {
    for (prose, shown) in [
        ("Fixes #3, GH-4 and a/b#5, @octocat", "Fixes #¦3, GH-¦4 and a/b#¦5, @¦octocat"),
        (r"\#3 _@a_ GH\-4", r"\#¦3 _@¦a_ GH\-¦4"),
        ("&commat;a #&#51;", "&amp;commat;a #&amp;#¦51;"),
        ("See https://github.com/a/b/issues/4.", "See `https://github.com/a/b/issues/4`."),
        ("<https://github.com/a/b/pull/4>", "`https://github.com/a/b/pull/4`"),
        ("[it](https://github.com/a/b/issues/4)", r"\[it](`https://github.com/a/b/issues/4`)"),
        ("[it](../%69ssues/4)", r"\[it](../%69ssues/4)"),
        ("![a](https://x.test/a.png) <img src=x> Vec<T>", r"!\[a](https://x.test/a.png) &lt;img src=x> Vec&lt;T>"),
        ("![a]\n\n[a]: https://x.test/a.png", "!\\[a]\n\n\\[a]: https://x.test/a.png"),
        ("Open:\n````rust\n@a", "Open:\n````rust\n@a\n````"),
        ("`<!-- issue-bot: a/b#1 -->` <!--", "`<¦!-- issue-bot: a/b#1 -->` &lt;!--"),
        ("Done.\n/bib approve", "Done.\n\\/bib approve"),
        ("a ` b", "a &#96; b"),
        ("`two\n@lines`", "`two @lines`"),
        ("https://x.test/`@a`", "https://x.test/ `@a`"),
        ("Text\na | b\n-|-\n`x | @a`", "Text\na | b\n\\-|-\n`x | @a`"),
        ("- ```\n  @a\n  ```", "````\n- ```\n  @a\n  ```\n````"),
    ] {
        assert_eq!(published(prose), shown);
    }
}

#[test]
fn secrets_and_local_paths_are_masked_before_the_cut() {
    assert_eq!(
        published("Used stand-in_secret\u{200b}-value in /home/op/work/1. See `/home/op/work/1/src/a.rs`."),
        "Used [redacted] in .. See `src/a.rs`."
    );
    assert_eq!(published("/home/op/work/12/a /root/.cargo -I/home/op/x"), "…/work/12/a …/.cargo -I…/x");
    assert_eq!(publisher().line("a stand-in_secret-value b c d", 12), "a [redacted…");
}

#[test]
fn a_long_open_block_is_cut_and_closed_within_the_limit() {
    let text = publisher().markdown(&format!("@a\n```\n{}", "長".repeat(70_000)), 60_000);
    assert!((59_900..=60_000).contains(&text.chars().count()));
    assert!(text.ends_with("長…\n```"));
    assert_eq!(publisher().title(&format!("{}\nmore", "長".repeat(300))), format!("{}…", "長".repeat(255)));
}

#[test]
fn a_line_opens_no_block_and_ends_no_cell() {
    for (prose, shown) in [
        ("# one\r\n\r\n  two", r"\# one two"),
        ("1. a", r"1\. a"),
        ("a | `b | c`", "a &#124; <code>b &#124; c</code>"),
        ("-1 is **fine**", "-1 is **fine**"),
    ] {
        assert_eq!(publisher().line(prose, 100), shown);
    }
}

#[test]
fn quoted_code_is_as_plain_as_it_can_be() {
    assert_eq!(code("make test"), "`make test`");
    assert_eq!(code("`a`\nb"), "`` `a` b ``");
    assert_eq!(fenced("a\n```\n"), "````\na\n```\n````");
    assert!(fenced(&"`".repeat(1000)).find('\n').is_some_and(|fence| fence <= 64));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn published_markdown_is_inert_and_fits(prose in awkward_text(), max in 0..200_usize) {
        let text = publisher().markdown(&prose, max);
        prop_assert!(text.chars().count() <= max);
        assert_inert("Before.\n\n", &text, "");
    }

    #[test]
    fn a_published_line_is_inert_and_fits(prose in awkward_text(), max in 0..200_usize) {
        let text = publisher().line(&prose, max);
        prop_assert!(text.chars().count() <= max);
        assert_fits_a_cell(&text);
    }

    #[test]
    fn a_title_is_one_inert_line(prose in awkward_text()) {
        let title = publisher().title(&prose);
        prop_assert!(!acts(&title) && !title.contains(char::is_control) && !title.contains("<!-- issue-bot"));
    }

    #[test]
    fn nothing_breaks_out_of_quoted_code(text in awkward_text()) {
        assert_fits_a_cell(&code(&text));
        assert_inert("", &fenced(&text), "");
    }
}
