//! The private record of a session: one [`Activity`] a line.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Workspace;
use crate::event::Activity;
use crate::model::IssueNumber;

/// How much of a turn's start, and of its end, is recorded.
const HEAD_BYTES: usize = 32 << 20;
const TAIL_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    pub at: Timestamp,
    #[serde(flatten)]
    pub activity: Activity,
}

/// The issue's transcripts, oldest first.
pub fn files(workspace: &Workspace, issue: IssueNumber) -> Vec<PathBuf> {
    let entries = fs_err::read_dir(workspace.transcripts(issue)).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    files.sort();
    files
}

pub(super) struct Writer {
    file: fs_err::File,
    written: usize,
    tail: VecDeque<Vec<u8>>,
    tail_bytes: usize,
    left_out: usize,
}

impl Writer {
    pub fn create(folder: &Path) -> io::Result<Self> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let name = Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ.jsonl").to_string();
        let file = fs_err::OpenOptions::new().append(true).create(true).mode(0o600).open(folder.join(name))?;
        Ok(Self { file, written: 0, tail: VecDeque::new(), tail_bytes: 0, left_out: 0 })
    }

    pub fn write(&mut self, activity: &Activity) -> io::Result<()> {
        let mut line = serde_json::to_vec(&Line { at: Timestamp::now(), activity: activity.clone() })?;
        line.push(b'\n');
        if self.written < HEAD_BYTES {
            self.written += line.len();
            return self.file.write_all(&line);
        }
        while self.tail_bytes > TAIL_BYTES {
            self.tail_bytes -= self.tail.pop_front().map_or(0, |oldest| oldest.len());
            self.left_out += 1;
        }
        self.tail_bytes += line.len();
        self.tail.push_back(line);
        Ok(())
    }

    /// Writes the end of a turn that was too long to record whole.
    pub fn end_turn(&mut self) -> io::Result<()> {
        (self.written, self.tail_bytes) = (0, 0);
        if let left_out @ 1.. = std::mem::take(&mut self.left_out) {
            self.write(&Activity::Notice { text: format!("{left_out} lines are left out of this transcript") })?;
        }
        self.tail.drain(..).try_for_each(|line| self.file.write_all(&line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_turn_keeps_its_start_and_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = Writer::create(folder.path()).unwrap();
        let mut say = |text: String, written| {
            writer.written += written;
            writer.write(&Activity::Said { text }).unwrap();
        };
        say("first".into(), 0);
        (0..5).for_each(|_| say("x".repeat(TAIL_BYTES / 2), HEAD_BYTES));
        say("last".into(), 0);
        writer.end_turn().unwrap();

        let text = fs_err::read_to_string(writer.file.path()).unwrap();
        let lines: Vec<_> = text.lines().collect();
        assert!(matches!(lines[..], [first, gap, _, last]
            if first.contains("first") && gap.contains("4 lines are left out") && last.contains("last")));
    }
}
