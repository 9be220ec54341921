//! Finds out whether a command reads a file, by running it on a commit where that file is nonsense.

use super::context::Context;
use crate::error::Result;
use crate::git::PathEdit;
use crate::model::CommitId;

/// A syntax error in every language, and in JSON, YAML and TOML.
const NONSENSE: &str = ")]} \"bib spoiled this file, to see whether a check reads it {[(\n";

/// A child of `parent` with these files spoiled.
pub async fn commit(cx: &Context, parent: &CommitId, paths: Vec<String>) -> Result<CommitId> {
    let edits = paths.into_iter().map(|path| (path, PathEdit::Write(NONSENSE.into()))).collect();
    let parent = parent.clone();
    cx.read(move |history| history.edited(&parent, &edits)).await
}
