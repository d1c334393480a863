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
use super::Launch;
use super::terminal::keys::{Code, Input as Typed, Key};
use super::terminal::{self, Inbox, Mail, tty};
use crate::engine::{Command, Delivery, Engine, Input, Mode};
use crate::event::{Event, Halt};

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
    engine: Engine,
    inbox: Arc<Inbox>,
    editor: LineEditor,
    view: View,
    /// Whether work is under way and no question is open, so that Ctrl-C means "stop".
    busy: Arc<AtomicBool>,
    ending: Option<Option<Halt>>,
}

/// Returns the failure that ended it, if one did.
pub fn run(launch: Launch) -> Result<Option<Halt>> {
    let Launch { config, extensions, closing, choice, first } = launch;
    let screen = Screen::new(&config);
    let (inbox, escape_timeout) = (Inbox::new(&closing), terminal::escape_timeout(&config));
    let engine = Engine::new(config, Mode::Repl, inbox.clone(), extensions, closing)?;
    inbox.keep_transcripts(&engine);
    *engine.commands.keys.write() = KEYS.iter().map(|(keys, meaning)| ((*keys).into(), (*meaning).into())).collect();
    let terminal = if screen.is_dumb { tty::take("", "") } else { tty::take("\x1b[?2004h", "\x1b[?2004l") }?;
    let busy = Arc::new(AtomicBool::new(true));
    // The reading thread stops the run itself, since this one may be stuck writing to a slow link. The key
    // goes no further: at the prompt that follows, it would clear the messages that were handed back.
    let (stopper, armed) = (engine.clone(), busy.clone());
    tty::listen(inbox.clone(), escape_timeout, move |typed| {
        let stops = matches!(typed, Typed::Key(key) if is_stop(*key)) && armed.load(Ordering::Acquire);
        if stops {
            stopper.send(Command::Abort);
        }
        stops
    })?;
    engine.send(Command::Start(choice, first));
    let editor = LineEditor::new(&engine, inbox.clone(), &screen)?;
    let mut repl =
        Repl { view: View::new(engine.clone(), inbox.clone(), screen), engine, inbox, editor, busy, ending: None };
    while repl.ending.is_none() {
        repl.step();
    }
    repl.view.screen.settle();
    repl.engine.shutdown();
    if let Some(farewell) = terminal::farewell(&repl.engine) {
        repl.view.screen.say(Tone::Faint, &farewell);
    }
    drop(terminal);
    Ok(repl.ending.flatten())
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
        // Keys that were typed ahead of a quick command are for the next prompt, so they wait while one runs.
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
            Mail::Closed => self.ending = Some(None),
            Mail::Input(typed) => self.type_during_run(typed),
            Mail::Resized => self.view.screen.resized(),
            Mail::Wake => {}
            Mail::Event(_, Event::Quit(failure)) => self.ending = Some(failure),
            Mail::Event(_, Event::Idle) => self.set_busy(self.engine.is_busy()),
            Mail::Event(_, Event::Ask { id, question }) => {
                let was_busy = self.busy.swap(false, Ordering::AcqRel);
                self.view.screen.settle();
                let answer = self.answer(id, &question);
                self.busy.store(was_busy, Ordering::Release);
                self.engine.send(Command::Answer(id, answer));
                self.view.screen.resume();
            }
            Mail::Event(agent, event) => {
                if matches!(event, Event::AgentStart { .. }) {
                    self.set_busy(self.engine.is_busy());
                }
                if matches!(event, Event::Ui(_)) {
                    self.engine.surface.acknowledge();
                }
                self.view.show(&agent, event);
                let draft = self.view.screen.draft.text();
                self.engine.surface.reflect(|mirror| draft.clone_into(&mut mirror.editor_text));
            }
        }
    }

    fn set_busy(&mut self, busy: bool) {
        self.busy.store(busy, Ordering::Release);
        self.view.set_working(busy);
    }

    fn send(&mut self, text: String, delivery: Delivery) {
        self.editor.remember(&text);
        self.engine.send(Command::Submit(Input::new(text), delivery));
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
                let edited = terminal::edit_externally(&self.engine.config(), &text);
                let edited = edited.inspect_err(|error| self.view.screen.say(Tone::Bad, &format!("{error:#}")));
                self.view.screen.draft.insert(&edited.unwrap_or(text));
            }
            Line::Cancelled => self.view.screen.say(Tone::Faint, "Ctrl-D leaves."),
            Line::End => self.ending = Some(None),
        }
    }

    fn type_during_run(&mut self, typed: Typed) {
        let screen = &mut self.view.screen;
        match typed {
            Typed::Key(key) if is_stop(key) => self.engine.send(Command::Abort),
            Typed::Key(key) if key == Key::ctrl('d') && screen.draft.text().is_empty() => self.ending = Some(None),
            Typed::Key(key) if key == Key::ctrl('z') => {
                screen.settle();
                tty::suspend();
                screen.resume();
            }
            Typed::Key(Key { code: Code::Up, alt: true, .. }) => self.engine.send(Command::Dequeue),
            Typed::Key(Key { code: Code::Enter, alt, shift: false, .. }) if !screen.draft.text().trim().is_empty() => {
                let text = screen.send_draft(if alt { "follow-up" } else { "steering" });
                self.submit(text, if alt { Delivery::FollowUp } else { Delivery::Steer });
            }
            typed => screen.edit_draft(&typed),
        }
    }
}
