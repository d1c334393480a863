//! Reading one line with rustyline.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use rustyline::completion::Pair;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{
    Cmd, ConditionalEventHandler, Context, EventContext, EventHandler, KeyCode, KeyEvent, Modifiers,
};
use unicode_width::UnicodeWidthStr;

use super::draft::Draft;
use super::screen::Screen;
use crate::base::ranking::rank;
use crate::base::text;
use crate::frontend::terminal::keys::{Code, Input, Key};
use crate::frontend::terminal::{Inbox, Mail, tty};
use crate::protocol::{Connection, Event, Level, Query, QueryResult, Reach};

pub enum Line {
    Entered(String),
    /// Handed back unfinished, because there is something to show or qi was suspended.
    Paused(String),
    ForEditor(String),
    Cancelled,
    End,
}

#[derive(Clone, Default)]
pub enum Purpose {
    #[default]
    Message,
    /// The answer to the question of this id, which may be one of these labels.
    Answer(u64, Vec<String>),
    Secret(u64),
}

impl Purpose {
    fn is_interrupted_by(&self, mail: &Mail) -> bool {
        let Some(event) = mail.event() else { return matches!(mail, Mail::Closed) };
        match self {
            Self::Answer(own, _) | Self::Secret(own) => {
                matches!(event, Event::QuestionClosed { id } if id == own)
            }
            Self::Message => !matches!(
                event,
                Event::Status(_)
                    | Event::Busy
                    | Event::Idle
                    | Event::Done { .. }
                    | Event::Queue(_)
                    | Event::QuestionClosed { .. }
                    | Event::Notice { level: Level::Detail, .. }
            ),
        }
    }
}

struct Helper {
    connection: Connection,
    purpose: Purpose,
    colours: bool,
}

impl rustyline::Helper for Helper {}

impl rustyline::validate::Validator for Helper {}

impl rustyline::completion::Completer for Helper {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let before = &line[..cursor];
        let query = Query::Complete { before: before.into(), reach: Reach::Folder };
        let QueryResult::Completions(mut found) = self.connection.query(query) else {
            return Ok((cursor, Vec::new()));
        };
        // Readline extends a common start, which loose matches would spoil.
        let typed = &before[found.start..];
        if found.choices.iter().any(|choice| choice.value.starts_with(typed)) {
            found.choices.retain(|choice| choice.value.starts_with(typed));
        }
        let pairs = found.choices.iter().map(|choice| Pair {
            display: text::one_line(&choice.label, 200),
            replacement: text::printable(&choice.value).into(),
        });
        Ok((found.start, pairs.collect()))
    }
}

/// A remark after the line, which no key inserts.
struct Remark(String);

impl rustyline::hint::Hint for Remark {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = Remark;

    fn hint(&self, line: &str, _: usize, _: &Context<'_>) -> Option<Remark> {
        let Purpose::Answer(_, labels) = &self.purpose else { return None };
        if !self.colours
            || labels.is_empty()
            || line.is_empty()
            || line.starts_with(':')
            || line.parse::<usize>().is_ok()
        {
            return None;
        }
        Some(Remark(match rank(line, labels)[..] {
            [] => "  no match".into(),
            [only] => format!("  {}", text::one_line(&labels[only], 40)),
            ref several => format!(
                "  {} and {} more",
                text::one_line(&labels[several[0]], 30),
                several.len() - 1
            ),
        }))
    }
}

impl rustyline::highlight::Highlighter for Helper {
    fn highlight_prompt<'b, 's: 'b, 'p: 'b>(&'s self, prompt: &'p str, _: bool) -> Cow<'b, str> {
        if self.colours { format!("\x1b[1;36m{prompt}\x1b[m").into() } else { prompt.into() }
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        format!("\x1b[2m{hint}\x1b[m").into()
    }
}

/// The keys on which readline returns early, noting which key it was and what had been typed.
#[derive(Clone, Default)]
struct ExitKeys(Arc<Mutex<Option<(KeyEvent, String)>>>);

impl ConditionalEventHandler for ExitKeys {
    fn handle(
        &self,
        event: &rustyline::Event,
        _: rustyline::RepeatCount,
        _: bool,
        context: &EventContext<'_>,
    ) -> Option<Cmd> {
        let key = *event.get(0)?;
        if key.0 == KeyCode::Enter && !context.line().ends_with('\\') {
            return None;
        }
        *self.0.lock() = Some((key, context.line().to_owned()));
        Some(Cmd::Interrupt)
    }
}

pub struct LineEditor {
    inbox: Arc<Inbox>,
    readline: rustyline::Editor<Helper, FileHistory>,
    exit_keys: ExitKeys,
    /// This is `None` where readline cannot draw, or no pseudo-terminal is to be had.
    #[cfg(unix)]
    relay: Option<super::relay::Relay>,
}

impl LineEditor {
    pub fn new(
        connection: Connection,
        history: FileHistory,
        inbox: Arc<Inbox>,
        screen: &Screen,
    ) -> Result<Self> {
        #[cfg(unix)]
        let relay = if screen.is_dumb { None } else { super::relay::Relay::new().ok() };
        let config = rustyline::Config::builder()
            .completion_type(rustyline::CompletionType::List)
            .completion_show_all_if_ambiguous(true)
            .bracketed_paste(cfg!(not(unix)))
            .keyseq_timeout(Some(0));
        let mut readline = rustyline::Editor::with_history(config.build(), history)?;
        rustyline::config::Configurer::enable_synchronized_output(&mut readline, false);
        readline.set_helper(Some(Helper {
            connection,
            purpose: Purpose::Message,
            colours: screen.colours,
        }));
        readline.bind_sequence(KeyEvent::ctrl('J'), Cmd::Newline);
        let exit_keys = ExitKeys::default();
        let plain = [KeyCode::Enter, KeyCode::Esc].map(|code| KeyEvent(code, Modifiers::NONE));
        for key in ['C', 'G', 'Z', '^'].map(KeyEvent::ctrl).into_iter().chain(plain) {
            readline.bind_sequence(key, EventHandler::Conditional(Box::new(exit_keys.clone())));
        }
        Ok(Self {
            inbox,
            readline,
            exit_keys,
            #[cfg(unix)]
            relay,
        })
    }

    pub fn history(&mut self) -> &mut FileHistory {
        self.readline.history_mut()
    }

    pub fn read(&mut self, prompt: &str, initial: &str, purpose: Purpose) -> Line {
        if let Some(helper) = self.readline.helper_mut() {
            helper.purpose = purpose.clone();
        }
        let mut read = || self.readline.readline_with_initial(prompt, (initial, ""));
        #[cfg(unix)]
        let result = match &self.relay {
            Some(relay) if !matches!(purpose, Purpose::Secret(_)) => {
                relay.during(&self.inbox, &|mail| purpose.is_interrupted_by(mail), &mut read)
            }
            _ => return self.read_plainly(prompt, initial, &purpose),
        };
        #[cfg(not(unix))]
        let result = if matches!(purpose, Purpose::Secret(_)) {
            console::Term::stdout().read_secure_line().map_err(Into::into)
        } else {
            read()
        };

        let (key, line) = match (result, self.exit_keys.0.lock().take()) {
            (Ok(line), _) => return Line::Entered(line),
            (Err(ReadlineError::Interrupted), Some(left)) => left,
            (Err(ReadlineError::Interrupted), None) => return Line::Cancelled,
            (Err(_), _) => return Line::End,
        };
        let is_message = matches!(purpose, Purpose::Message);
        match key.0 {
            KeyCode::Char('C') if is_message && !line.is_empty() => {
                return Line::Entered(String::new());
            }
            KeyCode::Char('C') => return Line::Cancelled,
            KeyCode::Esc if !is_message => return Line::Cancelled,
            _ => {}
        }
        // The line will be offered again, so this copy of it goes.
        let columns = tty::size().0;
        let rows: usize =
            format!("{prompt}{line}").split('\n').map(|row| row.width() / columns + 1).sum();
        tty::write(&format!("\x1b[{rows}A\x1b[J"));
        match key.0 {
            KeyCode::Char('G') => return Line::ForEditor(line),
            KeyCode::Char('Z') => tty::suspend(),
            KeyCode::Enter => return Line::Paused(format!("{}\n", &line[..line.len() - 1])),
            _ => {}
        }
        Line::Paused(line)
    }

    #[cfg(unix)]
    fn read_plainly(&self, prompt: &str, initial: &str, purpose: &Purpose) -> Line {
        let mut draft = Draft::default();
        draft.insert(initial);
        let masked = |text: &str| match purpose {
            Purpose::Secret(_) if !text.starts_with('\x08') => "*".repeat(text.width()),
            _ => text.to_owned(),
        };
        tty::write(&format!("{prompt}{}", masked(initial)));
        let line = loop {
            let mail = self.inbox.when(None, |queue| {
                match queue.iter().position(|mail| matches!(mail, Mail::Input(_))) {
                    Some(at) => Some(queue.remove(at)),
                    None => {
                        queue.iter().any(|mail| purpose.is_interrupted_by(mail)).then_some(None)
                    }
                }
            });
            let Some(Mail::Input(input)) = mail.flatten() else { break Line::Paused(draft.take()) };
            match input {
                Input::Key(key)
                    if key == Key::plain(Code::Enter) && draft.text().ends_with('\\') =>
                {
                    for key in [Key::plain(Code::Backspace), Key::ctrl('j')] {
                        tty::write(&draft.edit(&Input::Key(key)));
                    }
                }
                Input::Key(key) if key == Key::plain(Code::Enter) => {
                    break Line::Entered(draft.take());
                }
                Input::Key(key) if super::is_stop(key) => break Line::Cancelled,
                Input::Key(key) if key == Key::ctrl('d') && draft.text().is_empty() => {
                    break Line::End;
                }
                Input::Key(key) if key == Key::ctrl('g') && matches!(purpose, Purpose::Message) => {
                    break Line::ForEditor(draft.take());
                }
                input => tty::write(&masked(&draft.edit(&input))),
            }
        };
        tty::write("\n");
        line
    }
}
