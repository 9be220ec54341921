//! Recognises credentials: the ones that bib knows, and keys of well-known shapes.
//!
//! A hit stops a push, so a shape needs a prefix that its issuer chose, and placeholders do not count.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::Regex;

use crate::model::Secret;

const MASK: &str = "[redacted]";
/// Shorter values are stand-ins such as `not-needed`, and turn up in honest text.
const MIN_BYTES: usize = 12;
const MIN_LINE_BYTES: usize = 40;
const URL_RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// No pattern has a group of its own: the number of the group that matched gives the kind.
const SHAPES: &[(&str, &str)] = &[
    ("a GitHub token", r"gh[pousr]_[A-Za-z0-9]{36,}|ghs_\d+_eyJ[\w.-]{30,}[\w-]|github_pat_[A-Za-z0-9]{22}_\w{50,}"),
    ("an Anthropic key", r"sk-ant-[a-z]+\d\d-[\w-]{40,}"),
    ("an OpenAI key", r"(?:sk-proj|sk-svcacct|\bsk-admin)-[\w-]{40,}|sk-[A-Za-z0-9]{20}T3BlbkFJ[A-Za-z0-9]{20,}"),
    ("an OpenRouter key", r"sk-or-v1-[0-9a-f]{64}"),
    ("a Google key", r"AIzaSy[\w-]{33}|GOCSPX-[\w-]{28}|ya29\.[\w-]{60,}"),
    ("an AWS key", r"\bA[KS]IA[A-Z2-7]{16}\b"),
    ("a Slack token", r"xox[abeprs]-\d{8,}-[A-Za-z0-9-]{20,}"),
    ("a Stripe key", r"[sr]k_live_[A-Za-z0-9]{24,}"),
    ("a GitLab token", r"glpat-[\w-]{20,}"),
    ("an npm token", r"npm_[A-Za-z0-9]{36}\b"),
    ("a PyPI token", r"pypi-AgEIcHlwaS5vcmc[\w-]{50,}"),
    ("a Hugging Face token", r"\bhf_[A-Za-z]{34}\b"),
    // With its body, or alone at the end of a line. Code that parses keys has a quote after the header.
    (
        "a private key",
        concat!(
            r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----",
            r"(?:(?:(?:\s|\\[rn])+(?:[A-Za-z0-9+/=]{16,}|[A-Za-z-]+: [\w,. -]+))+",
            r"(?:(?:\s|\\[rn])+[A-Za-z0-9+/=\s]{0,24}-----END [A-Z ]+-----)?|\s*\z)",
        ),
    ),
];

static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    let groups: Vec<_> = SHAPES.iter().map(|(_, pattern)| format!("({pattern})")).collect();
    Regex::new(&format!("(?-u){}", groups.join("|"))).expect("the shapes are valid")
});

/// Cheap to clone. The default knows the shapes alone.
#[derive(Clone, Default)]
pub struct Secrets {
    forms: Arc<BTreeSet<String>>,
    known: Option<AhoCorasick>,
}

impl Secrets {
    /// Also knows these, in their usual encodings. Very short values are ignored.
    pub fn with(mut self, known: impl IntoIterator<Item = Secret>) -> Self {
        let forms = Arc::make_mut(&mut self.forms);
        for secret in known {
            let value = secret.expose().trim();
            if value.len() >= MIN_BYTES {
                forms.extend(spellings(value));
            }
        }
        self.known = Some(AhoCorasick::new(forms.iter()).expect("secrets are far below the size limit"));
        self
    }

    /// The kind of a secret in `bytes`, such as "a GitHub token". Never its value.
    pub fn find(&self, bytes: &[u8]) -> Option<String> {
        let is_known = || self.known.as_ref().is_some_and(|known| known.is_match(bytes));
        let shape = shaped(bytes).next().and_then(|range| {
            let groups = SHAPE.captures_at(bytes, range.start)?;
            Some(SHAPES[groups.iter().skip(1).position(|group| group.is_some())?].0)
        });
        shape.or_else(|| is_known().then_some("a credential of bib's or the agent's")).map(String::from)
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.known.iter().flat_map(|known| known.find_overlapping_iter(text)).map(|found| found.range());
        let mut found: Vec<_> = known.chain(shaped(text.as_bytes())).collect();
        if found.is_empty() {
            return text.into();
        }
        found.sort_by_key(|range| range.start);
        let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
        for range in found {
            if range.start >= done {
                masked.extend([&text[done..range.start], MASK]);
            }
            done = done.max(range.end);
        }
        (masked + &text[done..]).into()
    }
}

fn shaped(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    SHAPE.find_iter(bytes).filter(|found| !is_placeholder(found.as_bytes())).map(|found| found.range())
}

/// Documentation fills a key with one character, or a word. Chance does not.
fn is_placeholder(key: &[u8]) -> bool {
    let key = String::from_utf8_lossy(key).to_ascii_lowercase();
    let is_filled = key.as_bytes().chunk_by(|a, b| a == b).any(|run| run.len() >= 12);
    let has_word = ["example", "your-", "your_", "placeholder", "redacted"].iter().any(|word| key.contains(word));
    // A private key's encoding has long runs of its own.
    !key.starts_with("-----") && (is_filled || has_word)
}

fn spellings(value: &str) -> Vec<String> {
    let in_json = serde_json::Value::from(value).to_string();
    let mut forms = vec![
        value.to_owned(),
        utf8_percent_encode(value, URL_RESERVED).to_string(),
        in_json[1..in_json.len() - 1].to_owned(),
        value.replace('_', r"\_"),
    ];
    // Inside longer text, as in `user:token`, base64 has three alignments. The edges depend on the neighbours.
    for skipped in 0..3 {
        let rest = &value.as_bytes()[skipped..];
        forms.extend([STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|engine| engine.encode(&rest[..rest.len() / 3 * 3])));
    }
    forms.extend([STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|engine| engine.encode(value)));
    // Output and diffs are searched a line at a time.
    let lines = value.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES && !line.starts_with("-----"));
    forms.extend(lines.map(String::from));
    forms
}
