//! How a command hands a directive to the process that holds the workspace: a file in, a file out.
//!
//! Files, not a socket: a sandbox that cannot read the state folder cannot reach them either.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Store, file};
use crate::error::Result;
use crate::model::{Directive, Token};

pub struct Inbox {
    folder: PathBuf,
}

/// One directive's file.
pub struct Letter {
    path: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Done(String),
    Refused { message: String, hint: Option<String> },
}

impl Inbox {
    pub fn new(store: &Store) -> Self {
        Self { folder: store.path("inbox") }
    }

    pub fn send(&self, directive: &Directive) -> Result<Letter> {
        let path = self.folder.join(format!("{}-{}.json", Timestamp::now().as_nanosecond(), Token::random()));
        file::write_json(&path, directive)?;
        Ok(Letter { path })
    }

    /// Oldest first. A directive that this release cannot read is `None`.
    pub fn unanswered(&self) -> Result<Vec<(Letter, Option<Directive>)>> {
        let mut paths = file::list(&self.folder, "json")?;
        paths.sort();
        let open = |path: PathBuf| {
            let directive = file::read_json(&path).ok().flatten();
            (Letter { path }, directive)
        };
        Ok(paths.into_iter().map(open).collect())
    }
}

impl Letter {
    fn answer_path(&self) -> PathBuf {
        self.path.with_extension("answer")
    }

    pub fn reply(self, answer: &Answer) -> Result<()> {
        file::write_json(&self.answer_path(), answer)?;
        self.withdraw()
    }

    pub fn take_answer(&self) -> Result<Option<Answer>> {
        let answer = file::read_json(&self.answer_path())?;
        if answer.is_some() {
            file::remove(&self.answer_path())?;
        }
        Ok(answer)
    }

    pub fn withdraw(&self) -> Result<()> {
        file::remove(&self.path)
    }
}
