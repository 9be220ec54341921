//! Setting values that have a syntax of their own.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use globset::{GlobBuilder, GlobSet};
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A length of time, such as `90s`, `1h30m` or `1.5h`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("format" = "go-duration"))]
pub struct Period(pub Duration);

impl Period {
    /// Longer than any sensible setting, and short enough to add to any time.
    const MAX: Self = Self::minutes(10 * 365 * 24 * 60);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub const fn minutes(minutes: u64) -> Self {
        Self::seconds(minutes * 60)
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Go allows units in any order, a fraction on each, `.5h` and a bare `0`. jiff reads one part at a time.
        let unsigned = if text == "0" { "0s" } else { text.trim().trim_start_matches('+') };
        let numeric = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
        let mut parts = unsigned.as_bytes().chunk_by(|a, b| numeric(a) || !numeric(b));
        let total = parts.try_fold(Duration::ZERO, |total, part| {
            let part = format!("0{}", str::from_utf8(part).ok()?.trim_end().replace('μ', "u"));
            total.checked_add(part.parse::<SignedDuration>().ok()?.try_into().ok()?)
        });
        total
            .map(Self)
            .filter(|period| unsigned.as_bytes().first().is_some_and(numeric) && *period <= Self::MAX)
            .ok_or_else(|| format!("`{text}` is not a duration; write it like `90s`, `15m` or `1h30m`"))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signed = SignedDuration::try_from(self.0).map_err(|_| fmt::Error)?;
        f.write_str(&format!("{signed:#}").replace(' ', ""))
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

/// Patterns for paths in the repository. `*` stays within a folder and `**` crosses folders.
/// A folder's name stands for everything in it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub fn new(patterns: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, globset::Error> {
        let patterns: Vec<String> = patterns.into_iter().map(Into::into).collect();
        let mut set = GlobSet::builder();
        for pattern in &patterns {
            // As people write them in `.gitignore` and `CODEOWNERS`; taken literally, these would match nothing.
            let bare = pattern.trim_start_matches("./").trim_matches('/');
            let may_be_folder = pattern.ends_with('/') || !bare.contains('*');
            for glob in [bare.to_owned()].into_iter().chain(may_be_folder.then(|| format!("{bare}/**"))) {
                set.add(GlobBuilder::new(&glob).literal_separator(true).empty_alternates(true).build()?);
            }
        }
        Ok(Self { set: set.build()?, patterns })
    }

    pub fn matches(&self, path: &str) -> bool {
        self.set.is_match(path)
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, globset::Error> {
        Self::new(patterns)
    }
}

impl From<Globs> for Vec<String> {
    fn from(globs: Globs) -> Self {
        globs.patterns
    }
}
