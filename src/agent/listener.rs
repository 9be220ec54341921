//! Turns what an agent sends into whole lines, events and a transcript, keeping only what the turn's end needs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, MessageId, PlanEntryStatus, SessionUpdate, ToolCallContent, ToolCallId, ToolCallStatus,
    ToolCallUpdate,
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::time::Instant;

use super::receipt::{self, Finder};
use super::spend::Spend;
use super::table::Profile;
use super::{Launch, transcript};
use crate::event::{Activity, Event, Events, PlanEntry};
use crate::process::Excerpt;
use crate::text::{self, Secrets};

const MAX_TOOL_OUTPUT_BYTES: usize = 16 << 10;
const MAX_TITLE_CHARS: usize = 2000;
const MAX_OPEN_TOOL_CALLS: usize = 256;
const MAX_RECORDED_LOG_LINES: usize = 1000;

/// The session, the readers of its two pipes and its callbacks share one listener.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<Listener>>);

impl Shared {
    pub fn new(profile: &'static Profile, launch: &Launch) -> Self {
        Self(Arc::new(Mutex::new(Listener {
            profile,
            events: launch.events.clone(),
            secrets: launch.secrets.clone(),
            transcript_folder: launch.issue.map(|issue| launch.workspace.transcripts(issue)),
            transcript: None,
            turn: None,
            spend: Spend::default(),
            log: Excerpt::new(2000),
            log_lines: 0,
            heard_at: Instant::now(),
            callbacks_running: 0,
            line_too_long: false,
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Listener> {
        self.0.lock()
    }
}

pub struct Listener {
    profile: &'static Profile,
    events: Events,
    secrets: Secrets,
    transcript_folder: Option<PathBuf>,
    transcript: Option<transcript::Writer>,
    /// Set between a prompt and its reply. Words at other times are a replay of earlier turns.
    turn: Option<Turn>,
    pub spend: Spend,
    log: Excerpt,
    log_lines: usize,
    pub heard_at: Instant,
    pub callbacks_running: usize,
    pub line_too_long: bool,
}

#[derive(Default)]
pub struct Turn {
    pub receipt: Finder,
    pub had_output: bool,
    /// Codex ends a turn normally when its model fails, and says so only beside it.
    pub model_failed: bool,
    pub last_words: String,
    speaker: Option<(Voice, Option<MessageId>)>,
    unfinished_line: String,
    tools: HashMap<ToolCallId, Tool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Voice {
    Words,
    Thoughts,
}

#[derive(Default)]
struct Tool {
    title: String,
    output: Option<Excerpt>,
    announced: bool,
}

impl Listener {
    pub fn begin_turn(&mut self, prompt: &str) {
        if let Some(folder) = self.transcript_folder.take() {
            self.transcript = transcript::Writer::create(&folder).map_err(|error| self.lose_transcript(error)).ok();
        }
        self.spend.begin_turn();
        self.turn = Some(Turn::default());
        self.report(Activity::Prompt { text: self.mask(prompt) });
    }

    pub fn in_turn(&self) -> bool {
        self.turn.is_some()
    }

    pub fn end_turn(&mut self) -> Turn {
        self.end_line();
        self.record(transcript::Writer::end_turn);
        self.turn.take().unwrap_or_default()
    }

    /// How long the agent may stay silent just now: builds and tests are quiet for longer than a model.
    pub fn patience(&self, stall_timeout: Duration) -> Duration {
        let in_tool = self.callbacks_running > 0 || self.turn.as_ref().is_some_and(|turn| !turn.tools.is_empty());
        stall_timeout.saturating_mul(if in_tool { 3 } else { 1 })
    }

    pub fn mask(&self, text: &str) -> String {
        self.secrets.mask(text).into_owned()
    }

    /// A line of stderr, or one of stdout that is no message. Agents log freely, so it is recorded but not shown.
    pub fn log(&mut self, line: &str) {
        let text = self.mask(line.trim_end());
        if text.is_empty() {
            return;
        }
        self.log.push(format!("{text}\n").as_bytes());
        self.log_lines += 1;
        if self.log_lines <= MAX_RECORDED_LOG_LINES {
            self.record(|transcript| transcript.write(&Activity::Notice { text }));
        }
    }

    pub fn logged(&self) -> String {
        self.log.text().trim().to_owned()
    }

    pub fn update(&mut self, update: SessionUpdate) {
        if let SessionUpdate::Notice(notice) = &update {
            let text = [Some(&notice.title), notice.description.as_ref()].into_iter().flatten().cloned();
            return self.report(Activity::Notice { text: self.mask(&text.collect::<Vec<_>>().join(": ")) });
        }
        // A cost reported between turns is not lost: the next total includes it.
        let Some(turn) = &mut self.turn else { return };
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => self.chunk(Voice::Words, chunk),
            SessionUpdate::AgentThoughtChunk(chunk) => self.chunk(Voice::Thoughts, chunk),
            SessionUpdate::ToolCall(call) => {
                self.end_line();
                self.tool(call.into());
            }
            SessionUpdate::ToolCallUpdate(update) => self.tool(update),
            SessionUpdate::Plan(plan) => {
                let entries = plan.entries.iter().map(|entry| PlanEntry {
                    text: self.mask(&entry.content),
                    done: entry.status == PlanEntryStatus::Completed,
                });
                self.report(Activity::Plan { entries: entries.collect() });
            }
            SessionUpdate::UsageUpdate(usage) => {
                if self.profile.reports_each_call {
                    self.spend.model_call(usage.used);
                }
                if let Some(cost) = usage.cost.filter(|cost| cost.currency.eq_ignore_ascii_case("USD")) {
                    self.spend.session_cost(cost.amount);
                }
            }
            SessionUpdate::SessionInfoUpdate(info) => {
                let codex = info.meta.as_ref().and_then(|meta| meta.get("codex"));
                turn.model_failed |= codex.is_some_and(|codex| codex["threadStatus"]["type"] == "systemError");
            }
            _ => {}
        }
    }

    /// Agents put no line break between messages, so a change of message makes one.
    fn chunk(&mut self, voice: Voice, chunk: ContentChunk) {
        let ContentBlock::Text(content) = chunk.content else { return };
        let speaker = Some((voice, chunk.message_id));
        if self.turn.as_ref().is_some_and(|turn| turn.speaker != speaker) {
            self.end_line();
        }
        for piece in content.text.split_inclusive('\n') {
            let Some(turn) = &mut self.turn else { return };
            turn.speaker.clone_from(&speaker);
            turn.unfinished_line.push_str(piece);
            if piece.ends_with('\n') || turn.unfinished_line.len() > receipt::MAX_BYTES {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let Some(turn) = self.turn.as_mut().filter(|turn| !turn.unfinished_line.is_empty()) else { return };
        let line = std::mem::take(&mut turn.unfinished_line);
        let line = line.trim_end_matches(['\r', '\n']);
        let said = matches!(turn.speaker, Some((Voice::Words, _)));
        if said {
            turn.receipt.line(line);
        }
        if line.trim().is_empty() {
            return;
        }
        turn.had_output = true;
        let text = self.secrets.mask(line).into_owned();
        if said {
            turn.last_words.clone_from(&text);
        }
        self.report(if said { Activity::Said { text } } else { Activity::Thought { text } });
    }

    fn tool(&mut self, ToolCallUpdate { tool_call_id, fields, meta, .. }: ToolCallUpdate) {
        let Some(turn) = &mut self.turn else { return };
        turn.had_output = true;
        let known = turn.tools.remove(&tool_call_id);
        if known.is_none() && fields.title.is_none() {
            return;
        }
        let mut tool = known.unwrap_or_default();
        if let Some(title) = &fields.title {
            tool.title = text::cut(&self.secrets.mask(title), MAX_TITLE_CHARS).into_owned();
        }
        if let Some(output) = tool_output(fields.content, fields.raw_output) {
            tool.output.insert(Excerpt::new(MAX_TOOL_OUTPUT_BYTES)).push(self.secrets.mask(&output).as_bytes());
        } else if let Some(more) = meta.as_ref().and_then(|meta| meta.get("terminal_output_delta")?["data"].as_str()) {
            let output = tool.output.get_or_insert_with(|| Excerpt::new(MAX_TOOL_OUTPUT_BYTES));
            output.push(self.secrets.mask(more).as_bytes());
        }
        // While a call is pending without its input, its title is only the tool's name.
        let has_input = matches!(fields.raw_input, Some(Value::Object(input)) if input.keys().any(|key| key != "cwd"));
        let begun = has_input || fields.status.is_some_and(|status| status != ToolCallStatus::Pending);
        let announcement = (begun && !tool.announced).then(|| Activity::ToolCall { title: tool.title.clone() });
        tool.announced |= begun;
        let failed = fields.status == Some(ToolCallStatus::Failed);
        let mut result = None;
        if failed || fields.status == Some(ToolCallStatus::Completed) {
            // Once more, for a secret that came in two pieces.
            let output = tool.output.map(|output| self.mask(&output.text())).unwrap_or_default();
            result = Some(Activity::ToolResult { title: tool.title, failed, output });
        } else if turn.tools.len() < MAX_OPEN_TOOL_CALLS {
            turn.tools.insert(tool_call_id, tool);
        }
        announcement.into_iter().chain(result).for_each(|activity| self.report(activity));
    }

    fn report(&mut self, activity: Activity) {
        self.record(|transcript| transcript.write(&activity));
        self.events.emit(Event::Agent(activity));
    }

    fn record(&mut self, write: impl FnOnce(&mut transcript::Writer) -> std::io::Result<()>) {
        if let Some(Err(error)) = self.transcript.as_mut().map(write) {
            self.lose_transcript(error);
        }
    }

    /// A paid turn is worth more than its record.
    fn lose_transcript(&mut self, error: std::io::Error) {
        self.transcript = None;
        self.events.warn(format!("this session goes on without a transcript: {error}"));
    }
}

fn tool_output(content: Option<Vec<ToolCallContent>>, raw: Option<Value>) -> Option<String> {
    let texts = content.into_iter().flatten().filter_map(|part| match part {
        ToolCallContent::Content(part) => match part.content {
            ContentBlock::Text(content) => Some(content.text),
            _ => None,
        },
        ToolCallContent::Diff(diff) => Some(format!("edited {}", diff.path.display())),
        _ => None,
    });
    texts
        .reduce(|all, next| all + "\n" + &next)
        .or_else(|| raw.map(|raw| raw.as_str().map_or_else(|| raw.to_string(), Into::into)))
}
