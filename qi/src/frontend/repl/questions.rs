//! The engine's questions, as lines to read and a line to type.

use super::Repl;
use super::line::{Line, Purpose};
use super::screen::Tone;
use crate::base::ranking::rank;
use crate::base::text;
use crate::frontend::terminal::{self, Mail, tty};
use crate::protocol::{Answer, Command, Delivery, Event, Form, Picker, Question};

impl Repl {
    pub(super) fn answer(&mut self, id: u64, question: &Question) -> Option<Answer> {
        let plain = Purpose::Answer(id, Vec::new());
        self.finish_message(&plain)?;
        let screen = &mut self.view.screen;
        // A draft is neither lost nor taken for the answer.
        let mut draft = screen.draft.take();
        screen.say(Tone::Accent, &question.title);
        for line in question.detail.lines() {
            screen.say(Tone::Plain, line);
        }
        if let Some(diff) = &question.diff {
            screen.show_diff(diff);
        }
        let answer = match &question.form {
            Form::Confirm { default } => self.confirm(*default, &plain, &mut draft),
            Form::Input { secret: true, .. } => {
                self.read("? ", "", Purpose::Secret(id)).map(Answer::new)
            }
            Form::Input { default, .. } => {
                let prompt = if default.is_empty() {
                    "? ".into()
                } else {
                    format!("[{}] ? ", text::one_line(default, 40))
                };
                self.read(&prompt, "", plain)
                    .map(|text| Answer::new(if text.is_empty() { default.clone() } else { text }))
            }
            Form::Editor { prefill } => {
                self.read("? ", &text::printable(prefill), plain).map(Answer::new)
            }
            Form::Pick(picker) if question.call.is_some() => {
                self.consent(picker, &plain, &mut draft)
            }
            Form::Pick(picker) => self.pick(id, picker, &mut draft),
        };
        self.view.screen.draft.insert(&draft);
        answer
    }

    /// Lets a message that is under way be finished first. Its last letter, with the Enter, could
    /// be a yes.
    fn finish_message(&mut self, purpose: &Purpose) -> Option<()> {
        if !self.view.takes_keys() || self.view.screen.draft.text().trim().is_empty() {
            return Some(());
        }
        let mut begun = self.view.screen.draft.take();
        self.view
            .screen
            .say(Tone::Faint, "A question is waiting. Send or erase your message to see it.");
        let Some(message) = self.edit("> ", &mut begun, purpose.clone()) else {
            self.view.screen.draft.insert(&begun);
            return None;
        };
        if !message.trim().is_empty() {
            self.send(message, Delivery::Steer);
        }
        Some(())
    }

    fn read(&mut self, prompt: &str, initial: &str, purpose: Purpose) -> Option<String> {
        self.edit(prompt, &mut initial.to_owned(), purpose)
    }

    /// If the question is withdrawn, `text` is left as it was typed so far.
    fn edit(&mut self, prompt: &str, text: &mut String, purpose: Purpose) -> Option<String> {
        let (Purpose::Answer(id, _) | Purpose::Secret(id)) = purpose else { return None };
        let is_over = |mail: &Mail| {
            matches!(mail, Mail::Closed)
                || matches!(mail.event(), Some(Event::QuestionClosed { id: gone }) if *gone == id)
        };
        loop {
            let now = Some(std::time::Instant::now());
            if self.inbox.when(now, |queue| queue.iter().any(is_over).then_some(())).is_some() {
                return None;
            }
            *text = match self.editor.read(prompt, text, purpose.clone()) {
                Line::Entered(line) => return Some(line),
                Line::Paused(line) => line,
                Line::ForEditor(line) => {
                    terminal::edit_externally(&self.surroundings.env, &line).unwrap_or(line)
                }
                Line::Cancelled | Line::End => break,
            };
        }
        // During a run, leaving a question means stopping the run, as the same keys do at any other
        // moment.
        if self.view.takes_keys() {
            self.client.send(Command::Abort {});
        }
        None
    }

    fn confirm(&mut self, default: bool, purpose: &Purpose, draft: &mut String) -> Option<Answer> {
        loop {
            let typed =
                self.read(if default { "[Y/n] " } else { "[y/N] " }, "", purpose.clone())?;
            let yes = match typed.trim().to_lowercase().as_str() {
                "" => default,
                "y" | "yes" => true,
                "n" | "no" => false,
                _ => {
                    keep_message(draft, &typed);
                    continue;
                }
            };
            return Some(Answer::new(if yes { "yes" } else { "no" }));
        }
    }

    /// Only a choice's own word or its first letter counts: as a filter, "never" would fit "Yes,
    /// and every".
    fn consent(
        &mut self,
        picker: &Picker,
        purpose: &Purpose,
        draft: &mut String,
    ) -> Option<Answer> {
        let keys = picker
            .choices
            .iter()
            .map(|choice| format!("{}: {}", text::head(&choice.value, 1), choice.label));
        self.view.screen.say(Tone::Faint, &keys.collect::<Vec<_>>().join(" · "));
        loop {
            let typed = self.read("? ", "", purpose.clone())?;
            let chosen = match typed.trim().to_lowercase().as_str() {
                "" => picker.choices.get(picker.current?),
                word => picker
                    .choices
                    .iter()
                    .find(|choice| [&choice.value, text::head(&choice.value, 1)].contains(&word)),
            };
            if let Some(choice) = chosen {
                return Some(Answer::new(&choice.value));
            }
            keep_message(draft, &typed);
        }
    }

    /// Each choice keeps its number however the list is narrowed.
    fn pick(&mut self, id: u64, picker: &Picker, draft: &mut String) -> Option<Answer> {
        let labels: Vec<_> = picker
            .choices
            .iter()
            .map(|choice| format!("{} {}", choice.label, choice.detail).trim_end().to_owned())
            .collect();
        let page = tty::size().1.saturating_sub(5).max(3);
        let mut shown: Vec<_> = (0..labels.len()).collect();
        let mut start = picker.current.map_or(0, |current| (current + 1).saturating_sub(page));
        loop {
            self.list(picker, &shown, start, page);
            let typed = self.read("? ", "", Purpose::Answer(id, labels.clone()))?;
            let (action, rest) = typed
                .trim()
                .strip_prefix(':')
                .map_or(("", typed.trim()), |rest| rest.split_once(' ').unwrap_or((rest, "")));
            if action == "more" {
                start = if start + page < shown.len() { start + page } else { 0 };
                continue;
            }
            let known = picker.actions.iter().find(|known| known.name == action);
            let numbered = rest
                .trim()
                .parse::<usize>()
                .ok()
                .and_then(|number| number.checked_sub(1))
                .filter(|at| *at < labels.len());
            let exact = picker
                .choices
                .iter()
                .position(|choice| choice.label.eq_ignore_ascii_case(rest) || choice.value == rest);
            let filtered = || {
                if picker.is_strict { picker.starting_with(rest) } else { narrow(rest, &labels) }
            };
            let fitting = numbered.or(exact).map_or_else(filtered, |at| vec![at]);
            let answer = |value: &str| {
                Some(Answer {
                    value: value.to_owned(),
                    action: known.map(|action| action.name.to_string()),
                    query: String::new(),
                })
            };
            match (known, &fitting[..]) {
                (None, _) if !action.is_empty() => {
                    self.view.screen.say(Tone::Warning, &format!("There is no :{action} here."))
                }
                (None, _) if rest.is_empty() => return None,
                (Some(action), _) if !action.needs_choice => return answer(""),
                (_, [only]) => return answer(&picker.choices[*only].value),
                (_, []) => {
                    self.view.screen.say(Tone::Warning, "Nothing fits that.");
                    if picker.is_strict {
                        keep_message(draft, &typed);
                    }
                }
                _ => (shown, start) = (fitting, 0),
            }
        }
    }

    fn list(&mut self, picker: &Picker, shown: &[usize], start: usize, page: usize) {
        let screen = &mut self.view.screen;
        let columns = screen.columns();
        let digits = picker.choices.len().to_string().len();
        for &at in shown.iter().skip(start).take(page) {
            let choice = &picker.choices[at];
            let detail = text::one_line(&choice.detail, columns / 2);
            let label = text::printable(&choice.label).replace('\n', " ");
            let label = text::clip(
                &label,
                columns.saturating_sub(digits + 5 + detail.chars().count()).max(8),
            );
            let mark = if picker.current == Some(at) { '*' } else { ' ' };
            screen.line(
                format!(
                    "{mark}{:>digits$}. {label}  {}",
                    at + 1,
                    screen.paint(Tone::Faint, &detail)
                )
                .trim_end(),
            );
        }
        let actions = picker.actions.iter().map(|action| {
            format!(":{}{}", action.name, if action.needs_choice { " N" } else { "" })
        });
        let more = (shown.len() > page).then(|| format!(":more ({} in all)", shown.len()));
        let extras = more.into_iter().chain(actions).collect::<Vec<_>>().join(" ");
        let gap = if extras.len() + 44 > columns { '\n' } else { ' ' };
        screen.say(
            Tone::Faint,
            format!("A number, or text to filter; Enter leaves.{gap}{extras}").trim_end(),
        );
    }
}

/// Several words that answer nothing were meant for the model. One is more likely a slip.
fn keep_message(draft: &mut String, typed: &str) {
    if typed.trim().contains(char::is_whitespace) {
        *draft = terminal::merge_drafts(typed, draft);
    }
}

/// Scattered letters count only when nothing holds the words themselves.
fn narrow(typed: &str, labels: &[String]) -> Vec<usize> {
    let whole_words: String = typed.split_whitespace().map(|word| format!("\"{word}\"")).collect();
    Some(rank(&whole_words, labels))
        .filter(|found| !found.is_empty())
        .unwrap_or_else(|| rank(typed, labels))
}
