//! One of the engine's questions, drawn in the editor's place.

use qi::internal::rank;
use qi::internal::terminal::keys::Input;
use qi::internal::text;
use qi::protocol::{Answer, Choice, Diff, Form, Picker, Question};
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use crate::diff;
use crate::editor::Editor;
use crate::keymap::Keymap;
use crate::look::Look;
use crate::wrap::{Row, clip, fill, indent, paragraph, span, spread};

const LIST_HEIGHT: usize = 12;

/// What a key did to a question.
pub enum Outcome {
    Open,
    /// The answer is `None` if the question was cancelled.
    Settled(Option<Answer>),
    /// This text was typed and is no answer, so it is the start of a message.
    Stray(String),
}

pub struct Panel {
    pub id: u64,
    title: String,
    detail: String,
    diff: Option<Diff>,
    /// A yes or no is a strict picker of two.
    form: Form,
    picker: Picker,
    /// Whether Enter takes the selected choice. It does not after a message, of which the Enter may
    /// be a part.
    is_armed: bool,
    editor: Editor,
    /// The choices that fit the filter, and which of those is selected.
    shown: Vec<usize>,
    selected: usize,
    detail_offset: usize,
    /// How many rows of the detail were last in view. A page is no more, so that nothing goes by
    /// unseen.
    detail_page: usize,
    /// Whether there was a detail, or more of the title than its own rows hold.
    scrolls: bool,
}

impl Panel {
    pub fn new(id: u64, Question { title, detail, diff, mut form, .. }: Question) -> Self {
        let mut editor = Editor::default();
        let picker = match &mut form {
            Form::Pick(picker) => std::mem::take(picker),
            Form::Confirm { default } => {
                let choices = vec![Choice::new("yes", "Yes", ""), Choice::new("no", "No", "")];
                Picker {
                    choices,
                    current: Some(usize::from(!*default)),
                    is_strict: true,
                    ..Picker::default()
                }
            }
            Form::Input { default: text, .. } | Form::Editor { prefill: text } => {
                Picker { query: text.clone(), ..Picker::default() }
            }
        };
        editor.set(&picker.query);
        let mut panel = Self {
            id,
            is_armed: true,
            scrolls: !detail.is_empty() || diff.is_some(),
            diff,
            title,
            detail,
            form,
            picker,
            editor,
            shown: Vec::new(),
            selected: 0,
            detail_offset: 0,
            detail_page: 1,
        };
        panel.filter();
        panel.select_current();
        panel
    }

    fn filter(&mut self) {
        let labels =
            self.picker.choices.iter().map(|choice| format!("{} {}", choice.label, choice.detail));
        let typed = self.editor.text();
        self.shown = if self.picker.is_strict {
            self.picker.starting_with(typed)
        } else {
            rank(typed, labels)
        };
        self.selected = 0;
        if self.picker.is_strict && typed.trim().is_empty() {
            self.select_current();
        }
    }

    /// The keyboard is with a message for now.
    pub fn disarm(&mut self) {
        self.is_armed = !self.picker.is_strict;
    }

    fn select_current(&mut self) {
        self.selected =
            self.shown.iter().position(|choice| Some(*choice) == self.picker.current).unwrap_or(0);
    }

    fn answer(&self, action: Option<String>) -> Option<Answer> {
        let value =
            self.shown.get(self.selected).map(|choice| self.picker.choices[*choice].value.clone());
        Some(Answer { value: value?, action, query: self.editor.text().to_owned() })
    }

    pub fn handle(&mut self, input: &Input, keymap: &Keymap) -> Outcome {
        let is_list = matches!(self.form, Form::Pick(_) | Form::Confirm { .. });
        let count = self.shown.len().max(1);
        let settled = |answer: Option<Answer>| {
            answer.map_or(Outcome::Open, |answer| Outcome::Settled(Some(answer)))
        };
        let mut step = if let Input::Wheel(way) = input { *way as isize } else { 0 };
        if let Input::Key(key) = input {
            if let Some(action) =
                self.picker.actions.iter().find(|action| keymap.is(&action.binding, *key))
            {
                let bare = || Answer {
                    action: Some(action.name.to_string()),
                    query: self.editor.text().to_owned(),
                    ..Answer::default()
                };
                return settled(if action.needs_choice {
                    self.answer(Some(action.name.to_string()))
                } else {
                    Some(bare())
                });
            }
            match keymap
                .action("picker", *key)
                .or(keymap.action("scroll", *key))
                .unwrap_or_default()
            {
                "cancel" => return Outcome::Settled(None),
                "accept" if is_list && !self.is_armed => return settled(None),
                "accept" if is_list => return settled(self.answer(None)),
                "accept" => return settled(Some(Answer::new(self.editor.expanded()))),
                "up" | "down" if !self.is_armed => self.is_armed = true,
                "up" if is_list => self.selected = (self.selected + count - 1) % count,
                "down" if is_list => self.selected = (self.selected + 1) % count,
                "pageUp" => step = -(LIST_HEIGHT as isize),
                "pageDown" => step = LIST_HEIGHT as isize,
                _ => {}
            }
        }
        if !self.scrolls {
            self.selected = self.selected.saturating_add_signed(step).min(count - 1);
        } else {
            let page = self.detail_page as isize;
            self.detail_offset = self.detail_offset.saturating_add_signed(step.clamp(-page, page));
        }
        let before = self.editor.text().to_owned();
        if self.editor.handle(input, keymap) && self.editor.text() != before {
            self.filter();
            self.is_armed |= !self.editor.text().trim().is_empty();
            if self.picker.is_strict && self.shown.is_empty() {
                let typed = self.editor.swap(Editor::default()).expanded();
                self.filter();
                return Outcome::Stray(typed);
            }
        }
        Outcome::Open
    }

    /// Lists as many of the keys as fit in `height` rows. The one that cancels is always among
    /// them.
    fn hints(&self, look: &Look<'_>, height: usize, keymap: &Keymap) -> Vec<Row> {
        let hint = |binding: &str, name: &str| format!("{} {name}", keymap.name(binding));
        let mut actions: Vec<_> =
            self.picker.actions.iter().map(|action| hint(&action.binding, &action.name)).collect();
        loop {
            let mut lines = Vec::<String>::new();
            for hint in actions.iter().chain([&hint("picker.cancel", "cancel")]) {
                match lines.last_mut().filter(|line| line.width() + 3 + hint.width() <= look.width)
                {
                    Some(line) => *line += &format!(" · {hint}"),
                    None => lines.push(hint.clone()),
                }
            }
            if lines.len() <= height || actions.pop().is_none() {
                return lines
                    .iter()
                    .map(|line| clip(vec![span(line, look.theme.fg("dim"))], look.width))
                    .collect();
            }
        }
    }

    /// Returns at most `height` rows, and the cursor among them.
    pub fn draw(
        &mut self,
        look: &Look<'_>,
        height: usize,
        keymap: &Keymap,
    ) -> (Vec<Row>, Option<(usize, usize)>) {
        let theme = look.theme;
        let width = look.width;
        let hints = self.hints(look, (height / 6).clamp(1, 3), keymap);
        let mut rows = paragraph(&self.title, theme.fg("accent").bold(), width);
        // The rest of a long title scrolls with the detail, and nothing of either is folded away.
        let mut detail = rows.split_off(rows.len().min((height / 3).max(1)));
        if let Some(diff) = &self.diff {
            detail.extend(diff::numbered(diff, &Look { expanded: true, ..*look }));
        } else if !self.detail.is_empty() {
            detail.extend(paragraph(&self.detail, Style::new(), width));
        }
        self.scrolls = !detail.is_empty();
        let is_masked = matches!(self.form, Form::Input { secret: true, .. });
        let (mut field, (column, row)) =
            self.editor.draw(width.saturating_sub(2), (height / 3).clamp(1, 8), is_masked);
        // For a yes or no, or below a detail, an empty filter is not worth its row.
        let is_unused =
            matches!((&self.form, self.scrolls), (Form::Confirm { .. }, _) | (Form::Pick(_), true));
        field.retain(|_| !(is_unused && self.editor.text().is_empty()));
        let mut room = height.saturating_sub(rows.len() + field.len() + hints.len());
        if self.scrolls {
            let fitting = detail.len().min(room.saturating_sub(self.shown.len().min(4)).max(1));
            let cut = usize::from(fitting < detail.len() && fitting > 1);
            self.detail_offset = self.detail_offset.min(detail.len() + cut - fitting);
            self.detail_page = fitting - cut;
            rows.extend(detail.iter().skip(self.detail_offset).take(self.detail_page).cloned());
            let note = format!(
                "… {} in all; {} scrolls",
                text::count(detail.len(), "line"),
                keymap.name("scroll.pageDown")
            );
            rows.extend((cut > 0).then(|| clip(vec![span(&note, theme.fg("warning"))], width)));
            room = room.saturating_sub(fitting);
        }
        let cursor = (!field.is_empty()).then_some((column + 2, rows.len() + row));
        rows.extend(indent(field, &span("› ", theme.fg("accent")), &Span::raw("  ")));
        let choices: Vec<_> =
            self.shown.iter().map(|choice| &self.picker.choices[*choice]).collect();
        rows.extend(list(&choices, self.selected, self.is_armed, room.clamp(1, LIST_HEIGHT), look));
        if choices.is_empty() && matches!(self.form, Form::Pick(_)) {
            rows.push(span("  Nothing fits.", theme.fg("muted")).into());
        }
        rows.extend(hints);
        (rows, cursor)
    }
}

/// The part of a list that holds the selected choice.
pub fn list(
    choices: &[&Choice],
    selected: usize,
    marks_it: bool,
    height: usize,
    look: &Look<'_>,
) -> Vec<Row> {
    let first = selected.saturating_sub(height / 2).min(choices.len().saturating_sub(height));
    let rows = choices.iter().enumerate().skip(first).take(height).map(|(at, choice)| {
        let is_marked = marks_it && at == selected;
        let place = if at == selected && choices.len() > height {
            format!(" {}/{}", at + 1, choices.len())
        } else {
            String::new()
        };
        let label = span(&choice.label, Style::new());
        let spare = look.width.saturating_sub(label.width() + 4 + place.len());
        // A label that cannot fit anyway gives up some room. One that can is kept whole.
        let room = match spare {
            0 if label.width() + 2 > look.width => look.width / 4,
            ..6 => 0,
            _ => spare,
        };
        let detail = span(&(text::one_line(&choice.detail, room) + &place), look.theme.fg("muted"));
        let row = spread(
            vec![span(if is_marked { "→ " } else { "  " }, look.theme.fg("accent")), label],
            vec![detail],
            look.width,
        );
        if is_marked { fill(row, look.theme.bg("selectedBg"), look.width) } else { row }
    });
    rows.collect()
}
