//! How the REPL shows each event.

use std::sync::Arc;

use super::markdown::Styler;
use super::screen::{Screen, Tone};
use crate::base::text;
use crate::engine::Engine;
use crate::event::{Agent, Event, Level, Stop, Ui};
use crate::frontend::describe;
use crate::frontend::terminal::{self, Inbox, tty};
use crate::message::{ToolResult, User};
use crate::session::transcript::Passage;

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
    engine: Engine,
    inbox: Arc<Inbox>,
    pub screen: Screen,
    /// The prompt that is on screen already, because it was just typed.
    pub echoed: Option<String>,
    styler: Styler,
    stream: Option<Stream>,
    /// The end of the running command's output.
    output: String,

    is_running: bool,
    has_greeted: bool,
}

impl View {
    pub fn new(engine: Engine, inbox: Arc<Inbox>, screen: Screen) -> Self {
        let (styler, output) = Default::default();
        Self {
            engine,
            inbox,
            screen,
            echoed: None,
            styler,
            stream: None,
            output,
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
        let styled =
            if kind == Stream::Text && self.screen.colours { self.styler.push(piece) } else { piece.to_owned() };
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

    pub fn show(&mut self, agent: &Agent, event: Event) {
        if !agent.is_main() {
            return self.show_child(agent, event);
        }
        match event {
            Event::AgentStart { .. } => self.is_running = true,
            Event::TextDelta(piece) => self.stream(Stream::Text, &piece),
            Event::ThinkingDelta(_) if self.engine.config().settings.hide_thinking_block => {
                self.screen.set_activity(Some("thinking".into()))
            }
            Event::ThinkingDelta(piece) => self.stream(Stream::Thinking, &piece),
            Event::Reply { .. } => self.end_stream(),
            Event::UserMessage(user) => {
                if self.echoed.take().is_none() || user.injected_by.is_some() {
                    self.user(&user);
                }
            }
            Event::ToolStart(call) => {
                self.screen.set_activity(Some(describe::call(&call.name, &call.args, 40)));
                if !self.screen.colours && call.args.contains_key("command") && !describe::is_users_command(&call.name)
                {
                    self.say(Tone::Plain, &format!("running {}", describe::call(&call.name, &call.args, 200)));
                }
            }
            Event::ToolUpdate { text, .. } => self.follow(&text),
            Event::ToolEnd(result) => self.tool(&result, ""),
            Event::CompactionEnd { .. } => self.say(Tone::Faint, "compacted; /context shows what is left"),
            Event::Error { stop: Some(Stop::Aborted), .. } => self.say(Tone::Warning, "Stopped."),
            Event::Error { message, .. } | Event::Notice(Level::Error, message) => {
                self.say(Tone::Bad, &format!("error: {message}"))
            }
            Event::Notice(Level::Warning, text) => self.say(Tone::Warning, &format!("warning: {text}")),
            Event::Notice(Level::Info, text) => self.say(Tone::Faint, &text),
            Event::Output(text) => self.say(Tone::Plain, &text),
            Event::Diff { diff, .. } => diff.lines().for_each(|line| self.say(Tone::of_diff(line), line)),
            Event::AgentEnd(report) => {
                self.is_running = false;
                if report.usage.total() > 0 {
                    self.say(Tone::Faint, &describe::totals(&report));
                }
                self.say(Tone::Plain, "");
            }
            Event::Draft(text) => {
                let typed = self.screen.draft.take();
                self.screen.draft.insert(&terminal::merge_drafts(&text, &typed));
            }
            Event::Clipboard(text) if !self.screen.is_dumb => tty::write(&terminal::clipboard_sequence(&text)),
            Event::SessionChanged => self.session(),
            Event::Ui(Ui::Status(key, Some(text))) => self.say(Tone::Faint, &format!("[{key}] {text}")),
            Event::Ui(Ui::Title(title)) if !self.screen.is_dumb => tty::write(&terminal::title_sequence(&title)),
            Event::Ui(Ui::WorkingMessage(message)) if self.is_running => {
                self.screen.set_activity(Some(message.unwrap_or_else(|| "working".into())))
            }
            Event::Ui(Ui::Paste(text)) => self.screen.draft.insert(&text::printable(&text)),
            Event::Ui(Ui::EditorText(text)) => {
                self.screen.draft.take();
                self.screen.draft.insert(&text::printable(&text));
            }
            Event::Check(ref check) if check.passed => {
                self.say(Tone::Faint, &describe::remark(&event).unwrap_or_default())
            }
            other => describe::remark(&other).into_iter().for_each(|remark| self.say(Tone::Warning, &remark)),
        }
    }

    /// A child run shows as its tool calls, indented under its name.
    fn show_child(&mut self, agent: &Agent, event: Event) {
        let prefix = format!("{}[{}] ", "  ".repeat(agent.depth), agent.name);
        match event {
            Event::AgentStart { .. } => self.say(Tone::Faint, &format!("{prefix}started")),
            Event::ToolStart(call) => self.screen.set_activity(Some(format!(
                "{}: {}",
                agent.name,
                describe::call(&call.name, &call.args, 40)
            ))),
            Event::ToolEnd(result) => self.tool(&result, &prefix),
            Event::AgentEnd(report) => {
                self.say(Tone::Faint, &format!("{prefix}{} · {}", report.stop.as_str(), text::elapsed(report.elapsed)))
            }
            _ => {}
        }
    }

    fn user(&mut self, user: &User) {
        match user.injected_by.as_deref() {
            _ if user.custom.as_ref().is_some_and(|custom| !custom.display) => {}
            Some(source) => self.say(
                Tone::Faint,
                &text::one_line(&format!("[{source}] {}", text::head(&user.text, 2000)), self.screen.columns()),
            ),
            None => self.say(Tone::Accent, &format!("> {}", text::one_line(&user.text, 4 * self.screen.columns()))),
        }
    }

    fn follow(&mut self, more: &str) {
        self.output = text::tail(&(std::mem::take(&mut self.output) + more), 4096).to_owned();
        self.screen.tail = describe::last_lines(&self.output, TAIL_LINES);
    }

    fn tool(&mut self, result: &ToolResult, prefix: &str) {
        self.end_stream();
        self.output.clear();
        let (screen, outcome) = (&mut self.screen, &result.outcome);
        screen.tail.clear();
        if self.is_running {
            screen.set_activity(Some("working".into()));
        }
        if describe::is_users_command(&result.tool) {
            return screen.say(Tone::Plain, outcome.text.trim_end());
        }
        let (columns, gist) = (screen.columns(), format!(" ({})", describe::outcome(result)));
        let label = self.engine.surface.label(&result.tool);
        let call = describe::call(&label, &result.args, columns.saturating_sub(gist.len() + prefix.len() + 2).max(20));
        let mark = if outcome.failed { screen.paint(Tone::Bad, "✗") } else { screen.paint(Tone::Good, "•") };
        screen.line(&format!(
            "{}{mark} {}{}",
            screen.paint(Tone::Faint, prefix),
            screen.paint(Tone::Plain, &call),
            screen.paint(Tone::Faint, &gist)
        ));
        if let Some(diff) = outcome.details["diff"].as_str().filter(|_| prefix.is_empty()) {
            let lines: Vec<_> = crate::base::diff::body(diff).collect();
            for line in lines.iter().take(DIFF_LINES) {
                screen.say(
                    Tone::of_diff(line),
                    &text::clip(&format!("  {}", text::printable(line).replace('\t', "    ")), columns),
                );
            }
            if lines.len() > DIFF_LINES {
                screen.say(Tone::Faint, &format!("  … {} more", text::count(lines.len() - DIFF_LINES, "line")));
            }
        } else if prefix.is_empty() && (outcome.failed || outcome.exit_code.is_some()) {
            for line in describe::last_lines(describe::output(outcome), TAIL_LINES) {
                screen.say(Tone::Faint, &text::clip(&format!("  {line}"), columns));
            }
        }
    }

    fn session(&mut self) {
        let (status, config) = (self.engine.status(), self.engine.config());
        if !std::mem::replace(&mut self.has_greeted, true) && !config.settings.quiet_startup {
            let model = status.model.map(|model| format!(" · {}", model.name())).unwrap_or_default();
            self.say(
                Tone::Faint,
                &format!("qi {}{model} · /help for commands, ctrl+d to leave", env!("CARGO_PKG_VERSION")),
            );
        }
        let passages = self.inbox.take_transcript().unwrap_or_default();
        let skipped = passages.len().saturating_sub(REPLAYED);
        if skipped > 0 {
            self.say(Tone::Faint, &format!("… {skipped} earlier; /tree or /export shows all"));
        }
        for passage in &passages[skipped..] {
            match passage {
                Passage::User(user) => self.user(user),
                Passage::Answer(answer) => {
                    self.stream(Stream::Text, &text::shorten(answer, 4000));
                    self.end_stream();
                }
                Passage::Tool(result) => self.tool(result, ""),
                Passage::Compaction(_) => self.say(Tone::Faint, "[context compacted]"),
                Passage::BranchSummary(_) => self.say(Tone::Faint, "[summary of another branch]"),
                Passage::Thinking(_) | Passage::Custom { .. } => {}
            }
        }
    }
}
