use proptest::prelude::*;

use super::{awkward_text, seeded};
use crate::model::IssueNumber;
use crate::text::{Closes, closed_issues, commands, for_terminal, visible};

#[test]
fn what_the_page_shows_is_unchanged() {
    for markdown in [
        "# Bug\n\n1. Run **it** \\*twice\\*\n   - [ ] a < b &amp; c\n\n> see [docs](https://x.test/a) or <https://x.test>\n",
        "```html\n<!-- kept --> <b>\u{200b}\n```\n\n    <!-- kept -->\n\nand `<!-- kept -->`",
        "| a | b |\n|---|---|\n| é | 👩‍💻 |\n\n---\n\nA note[^1].\n\n[^1]: Its text.\n",
        "- one\n  ```c++\n  x\n  ```\n\nTitle\n=====\n",
    ] {
        assert_eq!(visible(markdown), markdown);
    }
}

#[test]
fn what_the_page_hides_is_stripped() {
    for (markdown, shown) in [
        ("Say hello.<!-- HIDDEN -->", "Say hello."),
        ("a\r\n\r\n<!--\r\nHIDDEN\r\n\r\n```\r\nHIDDEN\r\n```\r\n--> b", "a\n\n b"),
        ("a\n\n<!-- HIDDEN\n\nHIDDEN", "a\n\n"),
        ("<div>a<!--\n\nHIDDEN `HIDDEN`\n\n<i>--></i>", "a"),
        ("a\u{200b}\u{e0048}\u{202e}b&#xE0048; `c\u{e0048}`", "ab `c`"),
        ("[//]: # (HIDDEN)\n[//]: # (HIDDEN)\n\na", "\n\n\na"),
        ("[a][HIDDEN] [b](/c \"HIDDEN\")[](HIDDEN)\n\n[HIDDEN]: /d 'HIDDEN'", "[a](/d) [b](/c)\n\n"),
        ("![HIDDEN](/a.png) <img alt=\"> HIDDEN\" src=\"https://x.test/a\">", "![](/a.png) ![](https://x.test/a)"),
        ("<details title='HIDDEN'><summary>Log</summary>\n\na\n\n</details><?HIDDEN?>", "Log \n\na\n\n"),
        ("| a |\n|---|\n| b | HIDDEN |", "| a |\n|---|\n| b | "),
        ("```sh HIDDEN\nls\n```", "```sh\nls\n```"),
        ("a\n\n[^x]: HIDDEN words", "a\n\n"),
    ] {
        assert_eq!(visible(markdown), shown);
    }
}

#[test]
fn a_command_runs_to_the_next_one() {
    assert_eq!(commands("/bib"), [""]);
    assert_eq!(
        commands("Thanks.\r\n/bib use `this`:\r\n```\r\n/bib no\r\n```\r\n /bib approve\r\n"),
        ["use `this`:\n```\n/bib no\n```", "approve"]
    );
    assert_eq!(commands("> earlier\n\n<!-- note -->\n<code>a</code>\n\n/bib stop"), ["stop"]);
}

#[test]
fn a_quoted_command_is_not_one() {
    for markdown in [
        "> /bib stop",
        "> they wrote\n/bib stop",
        "```\n/bib stop",
        "    /bib stop",
        "`a\n/bib stop`",
        "<!--\n\n/bib stop\n\n-->",
        "a <!--\n/bib stop -->",
        "<blockquote>\n\n/bib stop\n\n</blockquote>",
        "Try /bib stop",
        "- /bib stop",
        "/bibliography",
        r"\/bib stop",
    ] {
        assert_eq!(commands(markdown), [""; 0], "{markdown}");
    }
}

#[test]
fn closing_keywords_are_found_in_every_spelling() {
    let closed = |message| closed_issues(message, &"acme/reef".parse().unwrap());
    let message = "Fixes #1, CLOSED: GH-2\nresolve Acme/Reef#3; fix https://github.com/acme/reef/issues/4";
    assert_eq!(closed(message), [1, 2, 3, 4].map(|number| Closes::Here(IssueNumber(number))));
    assert_eq!(closed("fixes a/b#5"), [Closes::Elsewhere("a/b#5".into())]);
    assert_eq!(closed("Refs #1; prefixes #2; fix the bug in #3; fixture #4"), []);
}

#[test]
fn a_terminal_gets_words_alone() {
    assert_eq!(for_terminal("\x1b[31mred\x1b[0m\x1b]0;title\x07\u{202e}\u{9b}\r\n\té"), "red\n\té");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_leading_comment_is_never_visible(inside in awkward_text(), after in awkward_text()) {
        let inside = inside.replace('>', "");
        let shown = visible(&format!("<!-- HIDDEN {inside} HIDDEN -->\n{after}"));
        prop_assert!(!shown.contains("HIDDEN"));
    }

    #[test]
    fn quoting_a_comment_disarms_its_commands(text in awkward_text()) {
        let quoted = format!("> {}", text.replace(['\n', '\r'], "\n> "));
        prop_assert_eq!(commands(&quoted), [""; 0]);
        let commanded = commands(&format!("/bib go\n\n{text}"));
        prop_assert!(commanded[0].starts_with("go"));
    }

    #[test]
    fn a_closing_line_is_found_in_any_message(text in awkward_text(), number: u32) {
        let closed = closed_issues(&format!("{text}\nFixes #{number}"), &"a/b".parse().unwrap());
        prop_assert_eq!(closed.last(), Some(&Closes::Here(IssueNumber(number))));
    }

    #[test]
    fn no_control_character_reaches_a_terminal(text in r"[\x00-\x7f\u{80}-\u{a0}\u{2028}-\u{202e}]{0,60}") {
        let plain = |c: char| matches!(c, '\n' | '\t' | ' '..='~' | '\u{a0}');
        prop_assert!(for_terminal(&text).chars().all(plain));
    }
}
