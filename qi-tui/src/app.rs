//! The state of the screen, and the loop that keeps it painted.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use qi::config::Config;
use qi::engine::{Command, Engine, Mode, Status};
use qi::event::{Event, Halt};
use qi::frontend::Launch;
use qi::frontend::terminal::keys::Input;
use qi::frontend::terminal::{self, Inbox, Mail, history, tty};
use rustyline::history::FileHistory;

use crate::cards::Card;
use crate::completion::Completer;
use crate::drafts::Drafts;
use crate::editor::Editor;
use crate::extras::Extras;
use crate::highlight::Highlighter;
use crate::keymap::Keymap;
use crate::look::Look;
use crate::painter::Painter;
use crate::panel::Panel;
use crate::preferences::theme_name;
use crate::theme::Theme;
use crate::transcript::Transcript;

/// Streamed text is painted at most this often. A key is painted at once.
const FRAME: Duration = Duration::from_millis(16);
const NEXT_QUESTION: Duration = Duration::from_millis(150);
const ASK_FOR_BACKGROUND: &str = "\x1b]11;?\x1b\\";

/// What decides how things are drawn, kept apart from the things themselves.
pub struct Appearance {
    pub engine: Engine,
    pub theme: Theme,
    pub highlighter: Highlighter,
    /// Columns and rows.
    pub size: (usize, usize),
    pub expanded: bool,
    pub hides_thinking: bool,
    pub thinking_label: String,
    pub expand_key: String,
    pub padding: usize,
}

impl Appearance {
    pub fn look(&self) -> Look<'_> {
        Look {
            theme: &self.theme,
            highlighter: &self.highlighter,
            surface: &self.engine.surface,
            width: self.size.0.saturating_sub(2 * self.padding).max(1),
            expanded: self.expanded,
            hidden_thinking: self.hides_thinking.then_some(&self.thinking_label),
            expand_key: &self.expand_key,
        }
    }
}

pub struct App {
    pub engine: Engine,
    pub inbox: Arc<Inbox>,
    pub painter: Painter,
    pub keymap: Keymap,
    pub appearance: Appearance,
    pub transcript: Transcript,
    pub editor: Editor,
    pub completer: Completer,
    pub extras: Extras,
    pub panel: Option<Panel>,
    /// The search field while it is open, and whether its text was found.
    pub search: Option<(Editor, bool)>,
    pub history: FileHistory,
    pub drafts: Drafts,
    /// Whether the user is in the middle of a message, so that a question must wait for the keyboard.
    pub is_composing: bool,
    /// The warnings about extensions' shortcuts that have been given.
    pub dead_shortcuts: Vec<String>,
    pub status: Status,
    pub branch: Option<String>,
    /// Each waiting message, with how it will be delivered.
    pub queue: Vec<(&'static str, String)>,
    pub busy_since: Option<Instant>,
    /// A key that means something else if pressed again soon, and when.
    pub primed: Option<(&'static str, Instant)>,
    /// The configuration that the keys and the look were last taken from.
    pub followed: Arc<Config>,
    /// The theme's name as it was last asked for, and whether the terminal's background is light.
    pub wanted_theme: (String, bool),
    pub has_session: bool,
    pub ending: Option<Option<Halt>>,
}

pub fn run(Launch { config, extensions, closing, choice, first }: Launch) -> Result<Option<Halt>> {
    anyhow::ensure!(config.env.get("TERM") != Some("dumb"), "this terminal cannot move its cursor; use `qi` instead");
    let inbox = Inbox::new(&closing);
    let engine = Engine::new(config, Mode::Tui, inbox.clone(), extensions, closing)?;
    inbox.keep_transcripts(&engine);
    let config = engine.config();
    let (painter, terminal) = Painter::take_terminal(config.settings.tui_mode.eq_ignore_ascii_case("regular"))?;
    tty::listen(inbox.clone(), terminal::escape_timeout(&config), |_| false)?;
    #[cfg(not(unix))]
    crate::console::listen(inbox.clone())?;
    // The first frame does not wait for the answer; the colours follow when it comes.
    tty::write(if cfg!(unix) { ASK_FOR_BACKGROUND } else { "" });
    let is_light = config.env.get("COLORFGBG").is_some_and(|colors| colors.ends_with(";15") || colors.ends_with(";7"));
    let appearance = Appearance {
        engine: engine.clone(),
        theme: Theme::built_in(is_light, &config.env),
        highlighter: Highlighter::new(inbox.clone()),
        size: tty::size(),
        expanded: false,
        hides_thinking: config.settings.hide_thinking_block,
        thinking_label: "Thinking…".into(),
        expand_key: String::new(),
        padding: config.settings.output_pad.min(8).into(),
    };
    let (keymap, transcript, editor, completer, extras, status, queue) = Default::default();
    let mut app = App {
        history: history::load(&engine),
        branch: config.paths.git_branch(),
        wanted_theme: (theme_name(&config).to_owned(), is_light),
        followed: config,
        busy_since: Some(Instant::now()),
        engine,
        inbox,
        painter,
        keymap,
        appearance,
        transcript,
        editor,
        completer,
        extras,
        status,
        queue,
        panel: None,
        search: None,
        drafts: Drafts::default(),
        is_composing: false,
        dead_shortcuts: Vec::new(),
        primed: None,
        has_session: false,
        ending: None,
    };
    app.greet();
    app.load_keys();
    app.load_themes(false);
    app.engine.send(Command::Start(choice, first));
    app.serve();
    app.engine.shutdown();
    app.leave();
    drop(terminal);
    #[cfg(not(unix))]
    crossterm::terminal::disable_raw_mode()?;
    terminal::farewell(&app.engine).into_iter().for_each(|farewell| tty::write(&format!("{farewell}\n")));
    Ok(app.ending.flatten())
}

impl App {
    fn serve(&mut self) {
        while self.ending.is_none() {
            self.catch_up_editor();
            let frame = self.frame();
            if self.painter.paint(frame, self.appearance.size).is_err() {
                return;
            }
            let painted = Instant::now();
            let mut due = self.busy_since.filter(|_| self.panel.is_none()).map(|_| painted + self.extras.frame_time());
            while let Some(mail) = self.inbox.next(due).filter(|_| self.ending.is_none()) {
                let soonest = if matches!(mail, Mail::Event(..) | Mail::Wake) { painted + FRAME } else { painted };
                due = Some(due.map_or(soonest, |due| due.min(soonest)));
                self.receive(mail);
                if painted.elapsed() > 4 * FRAME
                    && self.inbox.when(Some(painted), |queue| queue.front().map(|next| matches!(next, Mail::Event(..))))
                        == Some(true)
                {
                    break;
                }
            }
        }
    }

    fn receive(&mut self, mail: Mail) {
        match mail {
            Mail::Closed => self.ending = Some(None),
            Mail::Wake => self.transcript.complete(),
            Mail::Event(agent, event) => self.on_event(&agent, event),
            Mail::Resized => self.resize(),
            Mail::Input(Input::Background { is_light }) => {
                self.wanted_theme.1 = is_light;
                self.set_theme(&self.wanted_theme.0.clone(), false);
            }
            Mail::Input(input) => {
                self.on_input(&input);
                self.mirror();
            }
        }
    }

    /// Also for after another program has had the terminal, since it was that one which heard of any new size.
    pub fn resize(&mut self) {
        self.painter.clear();
        self.appearance.size = tty::size();
        self.transcript.invalidate();
    }

    /// A list often comes straight back, sorted or filtered anew. Meanwhile keys wait, so that one meant for the list
    /// does not reach the editor, where Ctrl+D would leave; and nothing is painted, so that nothing flickers.
    pub fn await_next_question(&mut self) {
        let deadline = Instant::now() + NEXT_QUESTION;
        let first_event =
            |queue: &mut VecDeque<Mail>| queue.remove(queue.iter().position(|mail| matches!(mail, Mail::Event(..)))?);
        while let Some(mail) = self.inbox.when(Some(deadline), first_event) {
            let is_over = matches!(mail, Mail::Event(_, Event::Idle | Event::Ask { .. } | Event::ToolEnd(_)));
            self.receive(mail);
            if is_over || Instant::now() > deadline {
                return;
            }
        }
    }

    /// Inline, what is still live goes into the scrollback, and the editor and footer go away.
    fn leave(&mut self) {
        if self.painter.is_inline {
            let finished = self.finished_rows(true);
            let frame = crate::painter::Frame { finished, rows: vec![Default::default()], cursor: Some((0, 0)) };
            let _ = self.painter.paint(frame, self.appearance.size);
        }
    }

    pub fn note(&mut self, color: &'static str, text: impl Into<String>) {
        self.transcript.push(Card::Note(color, text.into()), false);
    }

    pub fn greet(&mut self) {
        if !self.engine.config().settings.quiet_startup {
            self.note("muted", format!("qi {} · / commands · @ files · ! shell · /hotkeys", env!("CARGO_PKG_VERSION")));
        }
    }

    pub fn mirror(&self) {
        self.engine.surface.reflect(|mirror| {
            (mirror.tools_expanded, mirror.theme) =
                (self.appearance.expanded, Some(self.appearance.theme.name.clone()));
            if self.engine.surface.views.get().is_some() {
                (mirror.editor_text, mirror.after_cursor) = (self.editor.expanded(), self.editor.after_cursor());
            }
        });
    }
}
