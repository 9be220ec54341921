mod excerpts;
mod publishing;
mod reading;
mod secrets;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// `PROPTEST_CASES` asks for a longer run.
pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

/// Text made of the pieces that mean something to Markdown, GitHub or a terminal.
fn awkward_text() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "\n", "\n", "\n", "\n\n", "\r", " ", " ", "  ", "    ", "\t", "word", "長", "1", "`", "`", "``", "```", "\n```\n",
        "~~~", "> ", "- ", "1. ", "# ", "*", "_", "\\", "|", "\n-|-\n", "---", "[", "]", "(", ")", "!", "[a]", "[a]: ",
        "[^a]", ":", "](", "<", ">", "<div>", "<pre>", "<img src=x>", "<!--", "-->", "<!-- issue-bot", "&", "&#64;",
        "&num;", "&#49;", "&lt;", ";", "@", "@octocat", "#", "#12", "GH-", "a/b#3", "https://x.test/", "www.",
        "https://github.com/a/b/issues/4", "/issues/", "/bib", "/bib stop", "\u{200b}", "\u{202e}", "\u{a0}", "\x1b[1m",
    ];
    prop::collection::vec(prop::sample::select(PIECES), 0..24).prop_map(|pieces| pieces.concat())
}
