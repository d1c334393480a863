//! The REPL: lines that go into the terminal's own scrollback, at little cost on a slow link.

mod draft;
mod line;
mod markdown;
mod questions;
#[cfg(unix)]
mod relay;
mod screen;
mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::Result;

use self::line::{Line, LineEditor, Purpose};
use self::screen::{Screen, Tone};
use self::view::View;
use super::terminal::keys::{Code, Input as Typed, Key};
use super::terminal::{self, Client, Exit, Inbox, Launch, Mail, Surroundings, history, tty};
use crate::protocol::{self, Command, Delivery, Envelope, Event, KeyHelp, OpenQuestion};

const KEYS: &[(&str, &str)] = &[
    ("enter", "Send; during a run, steer it"),
    ("alt+enter", "New line; during a run, queue a follow-up"),
    ("ctrl+j, \\ enter", "New line"),
    ("tab", "Complete a command, its argument or a path"),
    ("up, down, ctrl+r", "Go through the history, or search it"),
    ("ctrl+g", "Write the message in $EDITOR"),
    ("ctrl+c, escape", "Stop the run"),
    ("alt+up", "Take queued messages back"),
    ("ctrl+z", "Suspend"),
    ("ctrl+d", "Leave"),
];

struct Repl {
    client: Client,
    surroundings: Surroundings,
    inbox: Arc<Inbox>,
    editor: LineEditor,
    view: View,
    /// Whether work is under way and no question is open, so that Ctrl-C means "stop".
    busy: Arc<AtomicBool>,
    exit: Option<Exit>,
}

pub fn run(Launch { connection, closing, surroundings }: Launch) -> Result<Exit> {
    let inbox = Inbox::new(&closing);
    let client = Client::connect(connection.clone(), inbox.clone());
    let preferences = &client.status().preferences;
    let screen = Screen::new(&surroundings.env, preferences);
    let keys = KEYS
        .iter()
        .map(|&(key, description)| KeyHelp { key: key.into(), description: description.into() });
    client.send(Command::Keys { keys: keys.collect() });
    let terminal =
        if screen.is_dumb { tty::take("", "") } else { tty::take("\x1b[?2004h", "\x1b[?2004l") }?;
    let busy = Arc::new(AtomicBool::new(true));
    // The reading thread stops the run itself, since this one may be stuck writing to a slow link.
    // The key goes no further: at the prompt that follows, it would clear the messages that were
    // handed back.
    let is_busy = busy.clone();
    tty::listen(
        inbox.clone(),
        terminal::escape_timeout(&surroundings.env, preferences),
        move |typed| {
            let stops = matches!(typed, Typed::Key(key) if is_stop(*key))
                && is_busy.load(Ordering::Acquire);
            if stops {
                connection.send(Command::Abort {});
            }
            stops
        },
    )?;
    let editor = LineEditor::new(
        client.connection.clone(),
        history::load(&surroundings.paths),
        inbox.clone(),
        &screen,
    )?;
    let mut repl =
        Repl { view: View::new(screen), client, surroundings, inbox, editor, busy, exit: None };
    let exit = loop {
        repl.step();
        if let Some(exit) = repl.exit.take() {
            break exit;
        }
    };
    repl.view.screen.settle();
    if let Some(farewell) = terminal::farewell(&repl.client.close(), &repl.surroundings) {
        repl.view.screen.say(Tone::Faint, &farewell);
    }
    drop(terminal);
    Ok(exit)
}

fn is_stop(key: Key) -> bool {
    key == Key::ctrl('c') || key == Key::plain(Code::Escape)
}

impl Repl {
    fn step(&mut self) {
        if !self.busy.load(Ordering::Acquire) {
            // Keys stay in the inbox, for the line editor.
            let news = self.inbox.when(Some(Instant::now()), |queue| {
                queue.remove(queue.iter().position(|mail| !matches!(mail, Mail::Input(_)))?)
            });
            return match news {
                Some(mail) => self.receive(mail),
                None => self.prompt(),
            };
        }
        // Keys that were typed ahead of a quick command are for the next prompt, so they wait while
        // one runs.
        let takes_keys = self.view.takes_keys();
        let due = self.view.screen.next_tick();
        let wanted = |mail: &Mail| takes_keys || !matches!(mail, Mail::Input(_));
        match self.inbox.when(due, |queue| queue.remove(queue.iter().position(wanted)?)) {
            Some(mail) => self.receive(mail),
            None => self.view.screen.tick(),
        }
    }

    fn receive(&mut self, mail: Mail) {
        match mail {
            Mail::Closed => self.exit = Some(Exit::Asked),
            Mail::Input(typed) => self.type_during_run(typed),
            Mail::Resized => self.view.screen.resized(),
            Mail::Wake => {}
            Mail::Event(envelope) => self.receive_event(envelope),
        }
    }

    fn receive_event(&mut self, envelope: Envelope) {
        self.client.take_in(&envelope);
        match envelope.event {
            Event::Quit { failure } => self.exit = Some(failure.into()),
            Event::Ask(OpenQuestion { id, question }) => {
                let was_busy = self.busy.swap(false, Ordering::AcqRel);
                self.view.screen.settle();
                let answer = self.answer(id, &question);
                self.busy.store(was_busy, Ordering::Release);
                self.client.send(Command::Answer { question: id, answer });
                self.view.screen.resume();
            }
            Event::Idle | Event::Done { .. } | Event::Rejected { .. } if !self.client.is_busy() => {
                self.set_busy(false)
            }
            _ => {
                if matches!(envelope.event, Event::AgentStart { .. }) {
                    self.set_busy(true);
                }
                self.view.show(envelope, &self.client.state);
                if self.client.status().has_views {
                    let editor_text = self.view.screen.draft.text().to_owned();
                    self.client
                        .report_screen(protocol::Screen { editor_text, ..Default::default() });
                }
            }
        }
    }

    fn set_busy(&mut self, busy: bool) {
        self.busy.store(busy, Ordering::Release);
        self.view.set_working(busy);
    }

    fn send(&mut self, text: String, delivery: Delivery) {
        history::remember(&self.client, &self.surroundings.paths, self.editor.history(), &text);
        self.client.submit(text, delivery);
    }

    fn submit(&mut self, text: String, delivery: Delivery) {
        self.send(text, delivery);
        self.set_busy(true);
    }

    fn prompt(&mut self) {
        self.view.screen.settle();
        let initial = self.view.screen.draft.take();
        match self.editor.read("> ", &initial, Purpose::Message) {
            Line::Entered(text) if text.trim().is_empty() => {}
            Line::Entered(text) => {
                self.view.echoed = Some(text.clone());
                self.submit(text, Delivery::Steer);
            }
            Line::Paused(text) => self.view.screen.draft.insert(&text),
            Line::ForEditor(text) => {
                let edited = terminal::edit_externally(&self.surroundings.env, &text);
                let edited = edited
                    .inspect_err(|error| self.view.screen.say(Tone::Bad, &format!("{error:#}")));
                self.view.screen.draft.insert(&edited.unwrap_or(text));
            }
            Line::Cancelled => self.view.screen.say(Tone::Faint, "Ctrl-D leaves."),
            Line::End => self.exit = Some(Exit::Asked),
        }
    }

    fn type_during_run(&mut self, typed: Typed) {
        let screen = &mut self.view.screen;
        match typed {
            Typed::Key(key) if is_stop(key) => self.client.send(Command::Abort {}),
            Typed::Key(key) if key == Key::ctrl('d') && screen.draft.text().is_empty() => {
                self.exit = Some(Exit::Asked)
            }
            Typed::Key(key) if key == Key::ctrl('z') => {
                screen.settle();
                tty::suspend();
                screen.resume();
            }
            Typed::Key(Key { code: Code::Up, alt: true, .. }) => {
                self.client.send(Command::Dequeue {})
            }
            Typed::Key(Key { code: Code::Enter, alt, shift: false, .. })
                if !screen.draft.text().trim().is_empty() =>
            {
                let text = screen.send_draft(if alt { "follow-up" } else { "steering" });
                self.submit(text, if alt { Delivery::FollowUp } else { Delivery::Steer });
            }
            typed => screen.edit_draft(&typed),
        }
    }
}
