//! How the REPL shows each event.

use super::markdown::Styler;
use super::screen::{Screen, Tone};
use crate::base::text;
use crate::frontend::terminal::{self, tty};
use crate::protocol::{
    Agent, Content, Envelope, Event, Level, Snapshot, Status, Stop, ToolResult, Transcript, Ui,
    User, describe,
};

const TAIL_LINES: usize = 4;
const DIFF_LINES: usize = 40;
/// How much of a resumed session is shown again.
const REPLAYED: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Text,
    Thinking,
}

pub struct View {
    pub screen: Screen,
    /// The prompt that is on screen already, because it was just typed.
    pub echoed: Option<String>,
    styler: Styler,
    stream: Option<Stream>,
    is_running: bool,
    has_greeted: bool,
}

impl View {
    pub fn new(screen: Screen) -> Self {
        Self {
            screen,
            echoed: None,
            styler: Styler::default(),
            stream: None,
            is_running: false,
            has_greeted: false,
        }
    }

    /// Whether something long is under way that typing could steer or follow.
    pub fn takes_keys(&self) -> bool {
        self.is_running
    }

    pub fn set_working(&mut self, working: bool) {
        self.is_running &= working;
        self.screen.set_activity(working.then(|| "working".into()));
    }

    fn stream(&mut self, kind: Stream, piece: &str) {
        let piece = text::printable(piece);
        let piece = if self.stream == Some(kind) { &piece } else { piece.trim_start_matches('\n') };
        if piece.is_empty() {
            return;
        }
        if self.stream != Some(kind) {
            self.end_stream();
            self.stream = Some(kind);
            if kind == Stream::Thinking {
                self.screen.stream(if self.screen.colours { "\x1b[2m" } else { "(thinking) " });
            }
        }
        let styled = if kind == Stream::Text && self.screen.colours {
            self.styler.push(piece)
        } else {
            piece.to_owned()
        };
        self.screen.stream(&styled);
    }

    fn end_stream(&mut self) {
        match self.stream.take() {
            Some(Stream::Thinking) if self.screen.colours => self.screen.stream("\x1b[m"),
            Some(Stream::Text) => self.screen.stream(&self.styler.finish()),
            _ => {}
        }
        self.screen.end_line();
    }

    fn say(&mut self, tone: Tone, text: &str) {
        self.end_stream();
        self.screen.say(tone, text);
    }

    /// `state` has taken the event in already.
    pub fn show(&mut self, Envelope { agent, item, event, .. }: Envelope, state: &Snapshot) {
        let status = &state.status;
        if !agent.is_main() {
            return self.show_child(&agent, event, status);
        }
        match event {
            Event::AgentStart { .. } => self.is_running = true,
            Event::TextDelta { text: piece } => self.stream(Stream::Text, &piece),
            Event::ThinkingDelta { .. } if status.preferences.hide_thinking_block => {
                self.screen.set_activity(Some("thinking".into()))
            }
            Event::ThinkingDelta { text: piece } => self.stream(Stream::Thinking, &piece),
            Event::Reply { .. } => self.end_stream(),
            Event::UserMessage(user) => {
                if self.echoed.take().is_none() || user.injected_by.is_some() {
                    self.user(&user);
                }
            }
            Event::ToolStart(call) => {
                self.screen.set_activity(Some(describe::call(&call.name, &call.args, 40)));
                if !self.screen.colours
                    && call.args.contains_key("command")
                    && !describe::is_users_command(&call.name)
                {
                    self.say(
                        Tone::Plain,
                        &format!("running {}", describe::call(&call.name, &call.args, 200)),
                    );
                }
            }
            Event::ToolUpdate { .. } => {
                let running =
                    item.and_then(|id| state.transcript.get(id)).map(|item| &item.content);
                if let Some(Content::Tool { output, .. }) = running {
                    self.screen.tail = describe::last_lines(output, TAIL_LINES);
                }
            }
            Event::ToolEnd(result) => self.tool(&result, "", status),
            Event::CompactionEnd { .. } => {
                self.say(Tone::Faint, "compacted; /context shows what is left")
            }
            Event::Error { stop: Some(Stop::Aborted), .. } => self.say(Tone::Warning, "Stopped."),
            Event::Error { message, .. }
            | Event::Notice { level: Level::Error, text: message }
            | Event::Rejected { message, .. } => self.say(Tone::Bad, &format!("error: {message}")),
            Event::Notice { level: Level::Warning, text } => {
                self.say(Tone::Warning, &format!("warning: {text}"))
            }
            Event::Notice { level: Level::Info, text } => self.say(Tone::Faint, &text),
            Event::Output { text } => self.say(Tone::Plain, &text),
            Event::Diff { diff, .. } => {
                self.end_stream();
                self.screen.show_diff(&diff);
            }
            Event::AgentEnd(report) => {
                self.is_running = false;
                if report.usage.total() > 0 {
                    self.say(Tone::Faint, &describe::totals(&report));
                }
                self.say(Tone::Plain, "");
            }
            Event::Draft { text } => {
                let typed = self.screen.draft.take();
                self.screen.draft.insert(&terminal::merge_drafts(&text, &typed));
            }
            Event::Clipboard { text } if !self.screen.is_dumb => {
                tty::write(&terminal::clipboard_sequence(&text))
            }
            Event::SessionChanged(transcript) => {
                self.greet(status);
                self.replay(&transcript, status);
            }
            Event::Ui { change } => self.change(change),
            other => {
                let has_passed = matches!(&other, Event::Check(check) if check.passed);
                if let Some(remark) = other.remark() {
                    self.say(if has_passed { Tone::Faint } else { Tone::Warning }, &remark);
                }
            }
        }
    }

    fn change(&mut self, change: Ui) {
        match change {
            Ui::Status { key, text: Some(text) } => {
                self.say(Tone::Faint, &format!("[{key}] {text}"))
            }
            Ui::Title(title) if !self.screen.is_dumb => {
                tty::write(&terminal::title_sequence(&title))
            }
            Ui::WorkingMessage(message) if self.is_running => {
                self.screen.set_activity(Some(message.unwrap_or_else(|| "working".into())))
            }
            Ui::Paste(text) => self.screen.draft.insert(&text::printable(&text)),
            Ui::EditorText(text) => {
                self.screen.draft.take();
                self.screen.draft.insert(&text::printable(&text));
            }
            _ => {}
        }
    }

    /// A child run shows as its tool calls, indented under its name.
    fn show_child(&mut self, agent: &Agent, event: Event, status: &Status) {
        let prefix = format!("{}[{}] ", "  ".repeat(agent.depth), agent.name);
        match event {
            Event::AgentStart { .. } => self.say(Tone::Faint, &format!("{prefix}started")),
            Event::ToolStart(call) => self.screen.set_activity(Some(format!(
                "{}: {}",
                agent.name,
                describe::call(&call.name, &call.args, 40)
            ))),
            Event::ToolEnd(result) => self.tool(&result, &prefix, status),
            Event::AgentEnd(report) => self.say(
                Tone::Faint,
                &format!("{prefix}{} · {}", report.stop.as_str(), text::elapsed(report.elapsed)),
            ),
            _ => {}
        }
    }

    fn user(&mut self, user: &User) {
        match user.injected_by.as_deref() {
            _ if user.custom.as_ref().is_some_and(|custom| !custom.display) => {}
            Some(source) => self.say(
                Tone::Faint,
                &text::one_line(
                    &format!("[{source}] {}", text::head(&user.text, 2000)),
                    self.screen.columns(),
                ),
            ),
            None => self.say(
                Tone::Accent,
                &format!("> {}", text::one_line(&user.text, 4 * self.screen.columns())),
            ),
        }
    }

    fn tool(&mut self, result: &ToolResult, prefix: &str, status: &Status) {
        self.end_stream();
        let screen = &mut self.screen;
        let outcome = &result.outcome;
        screen.tail.clear();
        if self.is_running {
            screen.set_activity(Some("working".into()));
        }
        if describe::is_users_command(&result.tool) {
            return screen.say(Tone::Plain, outcome.text.trim_end());
        }
        let columns = screen.columns();
        let gist = format!(" ({})", describe::outcome(result));
        let label = status.label(&result.tool);
        let call = describe::call(
            label,
            &result.args,
            columns.saturating_sub(gist.len() + prefix.len() + 2).max(20),
        );
        let mark = if outcome.failed {
            screen.paint(Tone::Bad, "✗")
        } else {
            screen.paint(Tone::Good, "•")
        };
        screen.line(&format!(
            "{}{mark} {}{}",
            screen.paint(Tone::Faint, prefix),
            screen.paint(Tone::Plain, &call),
            screen.paint(Tone::Faint, &gist)
        ));
        if !prefix.is_empty() {
            return;
        }
        if let Some(diff) = &outcome.diff {
            let lines = diff.body();
            for (kind, line) in lines.iter().take(DIFF_LINES) {
                screen.say(
                    Tone::of_diff(*kind),
                    &text::clip(
                        &format!("  {}", text::printable(line).replace('\t', "    ")),
                        columns,
                    ),
                );
            }
            if lines.len() > DIFF_LINES {
                screen.say(
                    Tone::Faint,
                    &format!("  … {} more", text::count(lines.len() - DIFF_LINES, "line")),
                );
            }
        } else if outcome.failed || outcome.exit_code.is_some() {
            for line in describe::last_lines(outcome.output(), TAIL_LINES) {
                screen.say(Tone::Faint, &text::clip(&format!("  {line}"), columns));
            }
        }
    }

    fn greet(&mut self, status: &Status) {
        if !std::mem::replace(&mut self.has_greeted, true) && !status.preferences.quiet_startup {
            let model =
                status.model.as_ref().map(|model| format!(" · {}", model.name)).unwrap_or_default();
            self.say(
                Tone::Faint,
                &format!(
                    "qi {}{model} · /help for commands, ctrl+d to leave",
                    env!("CARGO_PKG_VERSION")
                ),
            );
        }
    }

    fn replay(&mut self, transcript: &Transcript, status: &Status) {
        let skipped = transcript.items.len().saturating_sub(REPLAYED);
        if skipped > 0 {
            self.say(Tone::Faint, &format!("… {skipped} earlier; /tree or /export shows all"));
        }
        for item in &transcript.items[skipped..] {
            match &item.content {
                Content::User(user) => self.user(user),
                Content::Answer { text } => {
                    self.stream(Stream::Text, &text::shorten(text, 4000));
                    self.end_stream();
                }
                Content::Tool { result: Some(result), .. } => self.tool(result, "", status),
                Content::Compaction { .. } => self.say(Tone::Faint, "[context compacted]"),
                Content::BranchSummary { .. } => {
                    self.say(Tone::Faint, "[summary of another branch]")
                }
                _ => {}
            }
        }
    }
}
