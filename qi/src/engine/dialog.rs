//! Questions for the user. Each goes out as an event and its answer comes back as a command, so any front end can
//! serve it. With nobody to ask, every question is cancelled at once.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;

use super::{Engine, Hook};
use crate::base::{Abort, runtime};
use crate::event::{Answer, Choice, Event, Form, Picker, Question};

#[derive(Default)]
pub(super) struct Dialogs {
    count: AtomicU64,
    open: Mutex<HashMap<u64, oneshot::Sender<Option<Answer>>>>,
    /// One question at a time, however many threads have one.
    floor: tokio::sync::Mutex<()>,
}

impl Dialogs {
    pub fn answer(&self, id: u64, answer: Option<Answer>) {
        if let Some(asker) = self.open.lock().remove(&id) {
            let _ = asker.send(answer);
        }
    }
}

/// Hidden characters must not hide anything from the person who decides.
fn revealed(text: &str) -> String {
    let is_plain =
        |c: char| c.is_ascii_graphic() || !crate::base::text::printable(c.encode_utf8(&mut [0; 4])).is_empty();
    text.replace("\r\n", "\n")
        .chars()
        .map(|c| if is_plain(c) { c.to_string() } else { c.escape_default().to_string() })
        .collect()
}

/// One piece of work that the user can stop: a prompt, a command, the start-up.
#[derive(Clone)]
pub struct Job {
    pub engine: Engine,
    pub abort: Abort,
}

impl Job {
    pub fn say(&self, text: impl Into<String>) {
        self.engine.emit(Event::Output(text.into()));
    }

    pub fn ask(&self, title: &str, detail: &str, form: Form) -> Option<Answer> {
        self.engine.mode.is_interactive().then(|| {
            self.pose(Question { title: title.into(), detail: detail.into(), is_diff: false, form, call: None })
        })?
    }

    /// Puts a question to the front end, whatever the mode.
    pub(super) fn pose(&self, mut question: Question) -> Option<Answer> {
        (question.title, question.detail) = (revealed(&question.title), revealed(&question.detail));
        let (engine, dialogs) = (&self.engine, &self.engine.dialogs);
        let kind = match question.form {
            Form::Confirm { .. } => "confirm",
            Form::Input { .. } => "input",
            Form::Editor { .. } => "editor",
            Form::Pick(_) => "select",
        };
        let about = json!({"reason": "ui_prompt", "kind": kind, "title": question.title});
        engine.notify(Hook::UiPromptStart, &self.abort, || about.clone());
        let answer = runtime::wait(&self.abort, dialogs.floor.lock()).and_then(|_floor| {
            let (id, (sender, receiver)) = (dialogs.count.fetch_add(1, Ordering::Relaxed), oneshot::channel());
            dialogs.open.lock().insert(id, sender);
            engine.emit(Event::Ask { id, question });
            let answer = runtime::wait(&self.abort, receiver);
            if dialogs.open.lock().remove(&id).is_some() {
                engine.emit(Event::Withdraw(id));
            }
            answer?.ok()?
        });
        engine.notify(Hook::UiPromptEnd, &self.abort, || about);
        answer
    }

    /// `None` if the user would not say.
    pub fn confirm(&self, title: &str, detail: &str, default: bool) -> Option<bool> {
        self.ask(title, detail, Form::Confirm { default }).map(|answer| answer.value == "yes")
    }

    pub fn input(&self, title: &str, default: &str, secret: bool) -> Option<String> {
        self.ask(title, "", Form::Input { default: default.into(), secret }).map(|answer| answer.value)
    }

    pub fn choose(&self, title: &str, detail: &str, choices: Vec<Choice>, current: Option<usize>) -> Option<String> {
        self.ask(title, detail, Form::Pick(Picker { choices, current, ..Picker::default() })).map(|answer| answer.value)
    }
}
