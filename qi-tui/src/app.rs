//! The state of the screen, and the loop that keeps it painted.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use qi::internal::terminal::keys::Input;
use qi::internal::terminal::{
    self, Client, Exit, Inbox, Launch, Mail, Surroundings, Views, history, tty,
};
use qi::protocol::{Event, Preferences, Screen};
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
use crate::preferences::{WantedTheme, theme_name};
use crate::theme::Theme;
use crate::transcript::Transcript;

/// Streamed text is painted at most this often. A key is painted at once.
const FRAME: Duration = Duration::from_millis(16);
const NEXT_QUESTION: Duration = Duration::from_millis(150);
const ASK_FOR_BACKGROUND: &str = "\x1b]11;?\x1b\\";

/// What decides how things are drawn, kept apart from the things themselves.
pub struct Appearance {
    pub views: Option<Views>,
    pub tool_labels: BTreeMap<String, String>,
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
            views: self.views.as_ref(),
            tool_labels: &self.tool_labels,
            width: self.size.0.saturating_sub(2 * self.padding).max(1),
            expanded: self.expanded,
            hidden_thinking: self.hides_thinking.then_some(&self.thinking_label),
            expand_key: &self.expand_key,
        }
    }
}

pub struct App {
    pub client: Client,
    pub surroundings: Surroundings,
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
    /// Whether the user is in the middle of a message, so that a question must wait for the
    /// keyboard.
    pub is_composing: bool,
    /// The warnings about extensions' shortcuts that have been given.
    pub dead_shortcuts: Vec<String>,
    pub branch: Option<String>,
    pub busy_since: Option<Instant>,
    /// A key that means something else if pressed again soon, and when.
    pub primed: Option<(&'static str, Instant)>,
    /// The keys and the look were last taken from these preferences.
    pub followed: Preferences,
    pub wanted_theme: WantedTheme,
    pub theme_names: Vec<String>,
    pub exit: Option<Exit>,
}

pub fn run(Launch { connection, closing, surroundings }: Launch) -> Result<Exit> {
    let env = &surroundings.env;
    anyhow::ensure!(
        env.get("TERM") != Some("dumb"),
        "this terminal cannot move its cursor; use `qi` instead"
    );
    let inbox = Inbox::new(&closing);
    let client = Client::connect(connection, inbox.clone());
    let preferences = client.status().preferences.clone();
    let (painter, terminal) =
        Painter::take_terminal(preferences.tui_mode.eq_ignore_ascii_case("regular"))?;
    tty::listen(inbox.clone(), terminal::escape_timeout(env, &preferences), |_| false)?;
    #[cfg(not(unix))]
    crate::console::listen(inbox.clone())?;
    // The first frame does not wait for the answer; the colours follow when it comes.
    tty::write(if cfg!(unix) { ASK_FOR_BACKGROUND } else { "" });
    let is_light = env
        .get("COLORFGBG")
        .is_some_and(|colors| colors.ends_with(";15") || colors.ends_with(";7"));
    let appearance = Appearance {
        views: client.views(),
        tool_labels: client.status().tool_labels.clone(),
        theme: Theme::built_in(is_light, env),
        highlighter: Highlighter::new(inbox.clone()),
        size: tty::size(),
        expanded: false,
        hides_thinking: preferences.hide_thinking_block,
        thinking_label: "Thinking…".into(),
        expand_key: String::new(),
        padding: preferences.output_pad.min(8).into(),
    };
    let mut app = App {
        history: history::load(&surroundings.paths),
        branch: surroundings.paths.git_branch(),
        wanted_theme: WantedTheme {
            name: theme_name(env, &preferences).to_owned(),
            is_background_light: is_light,
        },
        theme_names: Vec::new(),
        followed: preferences,
        busy_since: Some(Instant::now()),
        client,
        surroundings,
        inbox,
        painter,
        appearance,
        keymap: Keymap::default(),
        transcript: Transcript::default(),
        editor: Editor::default(),
        completer: Completer::default(),
        extras: Extras::default(),
        panel: None,
        search: None,
        drafts: Drafts::default(),
        is_composing: false,
        dead_shortcuts: Vec::new(),
        primed: None,
        exit: None,
    };
    app.greet();
    app.load_keys();
    app.load_themes();
    app.serve();
    let status = app.client.close();
    app.leave();
    drop(terminal);
    #[cfg(not(unix))]
    crossterm::terminal::disable_raw_mode()?;
    if let Some(farewell) = terminal::farewell(&status, &app.surroundings) {
        tty::write(&format!("{farewell}\n"));
    }
    Ok(app.exit.unwrap_or(Exit::Asked))
}

impl App {
    fn serve(&mut self) {
        while self.exit.is_none() {
            self.catch_up_editor();
            let frame = self.frame();
            if self.painter.paint(frame, self.appearance.size).is_err() {
                return;
            }
            let painted = Instant::now();
            let is_animated = self.busy_since.is_some() && self.panel.is_none();
            let mut due = is_animated.then(|| painted + self.extras.frame_time());
            while self.exit.is_none()
                && let Some(mail) = self.inbox.next(due)
            {
                let soonest = if matches!(mail, Mail::Event(..) | Mail::Wake) {
                    painted + FRAME
                } else {
                    painted
                };
                due = Some(due.map_or(soonest, |due| due.min(soonest)));
                self.receive(mail);
                if painted.elapsed() > 4 * FRAME
                    && self.inbox.when(Some(painted), |queue| {
                        queue.front().map(|next| matches!(next, Mail::Event(..)))
                    }) == Some(true)
                {
                    break;
                }
            }
        }
    }

    fn receive(&mut self, mail: Mail) {
        match mail {
            Mail::Closed => self.exit = Some(Exit::Asked),
            Mail::Wake => self.transcript.complete(),
            Mail::Event(envelope) => self.on_event(envelope),
            Mail::Resized => self.resize(),
            Mail::Input(Input::Background { is_light }) => {
                self.wanted_theme.is_background_light = is_light;
                // A fault of the theme has been reported already.
                let _ = self.apply_theme();
            }
            Mail::Input(input) => {
                self.on_input(&input);
                self.mirror();
            }
        }
    }

    /// Call this also after another program has had the terminal, since it was that one which heard
    /// of any new size.
    pub fn resize(&mut self) {
        self.painter.clear();
        self.appearance.size = tty::size();
        self.transcript.invalidate();
    }

    /// A list often comes straight back, sorted or filtered anew. Meanwhile keys wait, so that one
    /// meant for the list does not reach the editor, where Ctrl+D would leave; and nothing is
    /// painted, so that nothing flickers.
    pub fn await_next_question(&mut self) {
        let deadline = Instant::now() + NEXT_QUESTION;
        let first_event = |queue: &mut VecDeque<Mail>| {
            queue.remove(queue.iter().position(|mail| matches!(mail, Mail::Event(..)))?)
        };
        while let Some(mail) = self.inbox.when(Some(deadline), first_event) {
            let is_over =
                matches!(mail.event(), Some(Event::Idle | Event::Ask(_) | Event::ToolEnd(_)));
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
            let frame = crate::painter::Frame {
                finished,
                rows: vec![Default::default()],
                cursor: Some((0, 0)),
            };
            let _ = self.painter.paint(frame, self.appearance.size);
        }
    }

    pub fn note(&mut self, color: &'static str, text: impl Into<String>) {
        self.transcript.push(Card::Note(color, text.into()), None, false);
    }

    pub fn warn(&mut self, text: impl std::fmt::Display) {
        self.note("warning", format!("Warning: {text}"));
    }

    pub fn greet(&mut self) {
        if !self.followed.quiet_startup {
            self.note(
                "muted",
                format!(
                    "qi {} · / commands · @ files · ! shell · /hotkeys",
                    env!("CARGO_PKG_VERSION")
                ),
            );
        }
    }

    /// Tells extensions what is on the screen.
    pub fn mirror(&self) {
        let mut screen = Screen {
            tools_expanded: self.appearance.expanded,
            theme: Some(self.appearance.theme.name.clone()),
            themes: self.theme_names.clone(),
            ..Screen::default()
        };
        if self.appearance.views.is_some() {
            screen.editor_text = self.editor.expanded();
            screen.after_cursor = self.editor.after_cursor();
        }
        self.client.report_screen(screen);
    }
}
