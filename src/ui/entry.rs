//! One line of a log. The plain log, the dashboard and `bib logs` all show these.
//!
//! An entry is safe for a terminal and holds no line break, and each is shown behind its mark, so an agent
//! cannot pass its words off as bib's.

use anstyle::{AnsiColor, Style};

use crate::text;

/// Room for a paragraph. The transcript keeps the rest.
const MAX_CHARS: usize = 2_000;

/// What kind of thing an entry tells. Each has a symbol, so that nothing is told by colour alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Heading,
    Step,
    Info,
    /// Belongs to the entry above.
    Detail,
    Said,
    Thought,
    Prompt,
    Tool,
    Good,
    Bad,
    Warning,
    Question,
}

impl Mark {
    pub fn symbol(self) -> char {
        match self {
            Self::Heading => '●',
            Self::Step => '▸',
            Self::Info => '·',
            Self::Detail => ' ',
            Self::Said => '│',
            Self::Thought => '┆',
            Self::Prompt => '>',
            Self::Tool => '→',
            Self::Good => '✓',
            Self::Bad => '✗',
            Self::Warning => '!',
            Self::Question => '?',
        }
    }

    pub fn style(self) -> Style {
        match self {
            Self::Heading => Style::new().bold(),
            Self::Step => AnsiColor::Cyan.on_default(),
            Self::Info | Self::Said => Style::new(),
            Self::Detail | Self::Thought | Self::Prompt | Self::Tool => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
            Self::Warning | Self::Question => AnsiColor::Yellow.on_default(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub mark: Mark,
    text: String,
}

impl Entry {
    /// An entry for each line of `text` that is not blank.
    pub fn lines(mark: Mark, text: &str) -> impl Iterator<Item = Self> {
        text.lines().filter(|line| !line.trim().is_empty()).map(move |line| Self {
            mark,
            text: text::for_terminal(&text::cut(line.trim_end(), MAX_CHARS)).replace('\t', "    "),
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// With colours, for a stream that drops them where they are not wanted.
    pub fn styled(&self, time_of_day: &str, label: &str) -> String {
        let (dim, style) = (Style::new().dimmed(), self.mark.style());
        format!("{dim}{time_of_day}{dim:#} {label}{style}{} {}{style:#}\n", self.mark.symbol(), self.text)
    }
}
