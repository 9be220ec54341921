//! `bib logs N`: replays an issue's transcripts, a line at a time, so that their size does not matter.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::show::saved_job;
use crate::agent::transcript::{self, Line};
use crate::config::Workspace;
use crate::error::{Error, Result};
use crate::model::IssueNumber;
use crate::ui::words::Clock;
use crate::ui::{self, Page};

const FOLLOW_EVERY: Duration = Duration::from_millis(250);

pub async fn run(workspace: &Workspace, issue: IssueNumber, follow: bool, json: bool) -> Result<()> {
    if transcript::files(workspace, issue).is_empty() {
        if !follow {
            saved_job(workspace, issue)?;
            return Err(Error::setup(format!("issue #{issue} has no transcript"))
                .hint("no agent has worked on it on this machine, or `bib gc` has removed the transcript"));
        }
        ui::warnings().info(format!("Waiting for an agent to start on #{issue}…"));
    }
    let (mut replay, mut page) = (Replay::default(), Page::default());
    loop {
        let clock = Clock::system();
        replay.look(transcript::files(workspace, issue))?;
        while let Some(line) = replay.next()? {
            if json {
                page.json_text(&serde_json::to_string(&line).map_err(io::Error::from)?).line("");
            } else {
                page.activity(line.at, &line.activity, &clock);
            }
            if page.is_full() && !page.print()? {
                return Ok(());
            }
        }
        if !page.print()? || !follow {
            return Ok(());
        }
        tokio::time::sleep(FOLLOW_EVERY).await;
    }
}

/// Transcripts merged by time: an author's session goes on after its reviewer's has begun.
#[derive(Default)]
struct Replay(BTreeMap<PathBuf, Tail>);

impl Replay {
    /// Takes in new files, and what has been added to the known ones.
    fn look(&mut self, files: Vec<PathBuf>) -> Result<()> {
        for path in files {
            if !self.0.contains_key(&path) {
                self.0.insert(path.clone(), Tail::open(&path)?);
            }
        }
        self.0.values_mut().try_for_each(Tail::fill)
    }

    fn next(&mut self) -> Result<Option<Line>> {
        let waiting = self.0.values_mut().filter_map(|tail| Some((tail.next.as_ref()?.at, tail)));
        let Some((_, earliest)) = waiting.min_by_key(|(at, _)| *at) else { return Ok(None) };
        let line = earliest.next.take();
        earliest.fill()?;
        Ok(line)
    }
}

struct Tail {
    file: BufReader<fs_err::File>,
    /// A line that is still being written.
    partial: Vec<u8>,
    next: Option<Line>,
}

impl Tail {
    fn open(path: &Path) -> Result<Self> {
        Ok(Self { file: BufReader::new(fs_err::File::open(path)?), partial: Vec::new(), next: None })
    }

    fn fill(&mut self) -> Result<()> {
        while self.next.is_none() {
            self.file.read_until(b'\n', &mut self.partial)?;
            if !self.partial.ends_with(b"\n") {
                break;
            }
            match serde_json::from_slice(&std::mem::take(&mut self.partial)) {
                Ok(line) => self.next = Some(line),
                Err(error) => {
                    let path = self.file.get_ref().path().display();
                    ui::warnings().warn(format!("passed over a damaged line of `{path}`: {error}"));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::event::Activity;

    fn said(second: i64) -> String {
        let at = jiff::Timestamp::from_second(second).unwrap();
        serde_json::to_string(&Line { at, activity: Activity::Said { text: "é".into() } }).unwrap() + "\n"
    }

    fn seconds(replay: &mut Replay, files: &[PathBuf]) -> Vec<i64> {
        replay.look(files.to_vec()).unwrap();
        std::iter::from_fn(|| replay.next().unwrap()).map(|line| line.at.as_second()).collect()
    }

    #[test]
    fn sessions_are_merged_by_time_and_a_half_written_line_is_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["author", "reviewer"].map(|name| folder.path().join(name));
        let last = said(5);
        let (begun, rest) = last.as_bytes().split_at(last.find('é').unwrap() + 1);
        fs_err::write(&files[0], [(said(1) + "damaged\n" + &said(4)).as_bytes(), begun].concat()).unwrap();
        fs_err::write(&files[1], said(2) + &said(3)).unwrap();
        let mut replay = Replay::default();

        assert_eq!(seconds(&mut replay, &files), [1, 2, 3, 4]);

        fs_err::OpenOptions::new().append(true).open(&files[0]).unwrap().write_all(rest).unwrap();
        assert_eq!(seconds(&mut replay, &files), [5]);
    }
}
