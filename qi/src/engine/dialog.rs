//! Questions for the user. Each goes out as an event and its answer comes back as a command, so any
//! front end can serve it. With nobody to ask, every question is cancelled at once.

use std::collections::{BTreeSet, HashSet};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Job, hooks};
use crate::base::{runtime, text};
use crate::protocol::{Answer, Choice, Event, Form, OpenQuestion, Picker, Question};

#[derive(Default)]
pub(super) struct Dialogs {
    state: Mutex<State>,
    /// Whoever holds this may ask, so that there is one question at a time. Waiting for it ends
    /// with an abort.
    one_at_a_time: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    next_id: u64,
    open: Option<Waiting>,
    granted: HashSet<Grant>,
}

struct Waiting {
    id: u64,
    question: Question,
    answer: oneshot::Sender<Option<Answer>>,
}

/// Something to which the user has said "always".
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Grant {
    pub session: String,
    pub subject: String,
    /// The ask rule that raised the question, if one did.
    pub rule: Option<String>,
}

impl Dialogs {
    /// An answer that comes too late is no fault, since another listener may have been quicker.
    pub fn answer(&self, id: u64, answer: Option<Answer>) -> Result<(), String> {
        let mut state = self.state.lock();
        if id >= state.next_id {
            return Err(format!("there is no question {id}"));
        }
        if let (Some(open), Some(answer)) = (&state.open, &answer)
            && open.id == id
        {
            open.question.check(answer)?;
        }
        if let Some(open) = state.open.take_if(|open| open.id == id) {
            let _ = open.answer.send(answer);
        }
        Ok(())
    }

    pub fn grant(&self, grant: Grant) {
        self.state.lock().granted.insert(grant);
    }

    /// The subjects of every "always" in a session.
    pub fn granted_in(&self, session: &str) -> BTreeSet<String> {
        let state = self.state.lock();
        state
            .granted
            .iter()
            .filter(|grant| grant.session == session)
            .map(|grant| grant.subject.clone())
            .collect()
    }

    pub fn is_granted(&self, grant: &Grant) -> bool {
        self.state.lock().granted.contains(grant)
    }

    fn open(&self, question: Question, answer: oneshot::Sender<Option<Answer>>) -> u64 {
        let mut state = self.state.lock();
        let id = state.next_id;
        state.next_id += 1;
        state.open = Some(Waiting { id, question, answer });
        id
    }
}

/// Hidden characters must not hide anything from the person who decides.
fn revealed(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        if letter.is_ascii_graphic() || !text::printable(letter.encode_utf8(&mut [0; 4])).is_empty()
        {
            shown.push(letter);
        } else {
            shown.extend(letter.escape_default());
        }
    }
    shown
}

impl Job {
    /// Returns `None` if the user would not say, or nobody can be asked.
    pub fn ask(&self, title: &str, detail: &str, form: Form) -> Option<Answer> {
        if !self.engine.capabilities.answers_questions {
            return None;
        }
        self.put_question(Question {
            title: title.into(),
            detail: detail.into(),
            diff: None,
            form,
            call: None,
        })
    }

    /// Puts a question to the front ends. The caller has made sure that one of them can answer it.
    pub(super) fn put_question(&self, mut question: Question) -> Option<Answer> {
        question.title = revealed(&question.title);
        question.detail = revealed(&question.detail);
        if let Some(diff) = &mut question.diff {
            diff.rewrite(revealed);
        }
        let kind = match question.form {
            Form::Confirm { .. } => "confirm",
            Form::Input { .. } => "input",
            Form::Editor { .. } => "editor",
            Form::Pick(_) => "select",
        };
        let about = hooks::UiPrompt { reason: "ui_prompt", kind, title: question.title.clone() };
        self.engine.hook(&self.abort, || hooks::UiPromptStart(about.clone()));
        let answer = self.wait_for_answer(question);
        self.engine.hook(&self.abort, || hooks::UiPromptEnd(about));
        answer
    }

    fn wait_for_answer(&self, question: Question) -> Option<Answer> {
        let dialogs = &self.engine.dialogs;
        let _asking = runtime::wait(&self.abort, dialogs.one_at_a_time.lock())?;
        let (sender, receiver) = oneshot::channel();
        let id = dialogs.open(question.clone(), sender);
        self.engine.emit(Event::Ask(OpenQuestion { id, question }));
        let answer = runtime::wait(&self.abort, receiver);
        dialogs.state.lock().open = None;
        self.engine.emit(Event::QuestionClosed { id });
        answer?.ok()?
    }

    /// Returns `None` if the user would not say.
    pub fn confirm(&self, title: &str, detail: &str, default: bool) -> Option<bool> {
        self.ask(title, detail, Form::Confirm { default }).map(|answer| answer.value == "yes")
    }

    pub fn input(&self, title: &str, default: &str) -> Option<String> {
        self.ask(title, "", Form::Input { default: default.into(), secret: false })
            .map(|answer| answer.value)
    }

    /// Asks for a line that is not shown as it is typed.
    pub fn secret_input(&self, title: &str) -> Option<String> {
        self.ask(title, "", Form::Input { default: String::new(), secret: true })
            .map(|answer| answer.value)
    }

    pub fn choose(
        &self,
        title: &str,
        detail: &str,
        choices: Vec<Choice>,
        current: Option<usize>,
    ) -> Option<String> {
        self.ask(title, detail, Form::Pick(Picker { choices, current, ..Picker::default() }))
            .map(|answer| answer.value)
    }
}
