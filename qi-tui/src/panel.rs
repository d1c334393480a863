//! One of the engine's questions, drawn in the editor's place.

use qi::base::text;
use qi::engine::commands::rank;
use qi::event::{Answer, Choice, Form, Picker, Question};
use qi::frontend::terminal::keys::Input;
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use crate::cards::{Look, numbered_diff};
use crate::editor::Editor;
use crate::keymap::Keymap;
use crate::wrap::{Row, clip, fill, indent, paragraph, span, spread};

const LIST_HEIGHT: usize = 12;

pub struct Panel {
    pub id: u64,
    pub title: String,
    detail: String,
    /// A yes or no is a picker of two, with no filter.
    form: Form,
    picker: Picker,
    /// A permission is given by its own word only: matched loosely, "never" would fit "Yes, and every…".
    is_consent: bool,
    editor: Editor,
    /// The choices that fit the filter, and which of those is selected.
    shown: Vec<usize>,
    selected: usize,
    detail_offset: usize,
    /// How many rows of the detail were last in view. A page is no more, so that nothing goes by unseen.
    detail_page: usize,
}

impl Panel {
    pub fn new(id: u64, Question { title, detail, mut form, call }: Question) -> Self {
        let mut editor = Editor::default();
        let picker = match &mut form {
            Form::Pick(picker) => std::mem::take(picker),
            Form::Confirm { default } => {
                let choices = vec![Choice::new("yes", "Yes", ""), Choice::new("no", "No", "")];
                Picker { choices, current: Some(usize::from(!*default)), ..Picker::default() }
            }
            Form::Input { default: text, .. } | Form::Editor { prefill: text } => {
                Picker { query: text.clone(), ..Picker::default() }
            }
        };
        editor.set(&picker.query);
        let mut panel = Self {
            id,
            is_consent: call.is_some(),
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
        let labels = self.picker.choices.iter().map(|choice| format!("{} {}", choice.label, choice.detail));
        let typed = self.editor.text().to_lowercase();
        if self.is_consent {
            let choices = &self.picker.choices;
            self.shown = (0..choices.len()).filter(|at| choices[*at].value.starts_with(&typed)).collect();
            self.select_current();
        } else {
            (self.shown, self.selected) = (rank(self.editor.text(), labels), 0);
        }
    }

    fn select_current(&mut self) {
        self.selected = self.shown.iter().position(|choice| Some(*choice) == self.picker.current).unwrap_or(0);
    }

    fn answer(&self, action: Option<&'static str>) -> Option<Answer> {
        let value = self.shown.get(self.selected).map(|choice| self.picker.choices[*choice].value.clone());
        Some(Answer { value: value?, action, query: self.editor.text().to_owned() })
    }

    /// `Some` once the question is settled, holding `None` if it was cancelled.
    pub fn handle(&mut self, input: &Input, keymap: &Keymap) -> Option<Option<Answer>> {
        let (is_list, count) = (matches!(self.form, Form::Pick(_) | Form::Confirm { .. }), self.shown.len().max(1));
        let mut step = if let Input::Wheel(way) = input { *way as isize } else { 0 };
        if let Input::Key(key) = input {
            if let Some(action) = self.picker.actions.iter().find(|action| keymap.is(action.binding, *key)) {
                let bare =
                    || Answer { action: Some(action.name), query: self.editor.text().to_owned(), ..Answer::default() };
                return if action.needs_choice { self.answer(Some(action.name)) } else { Some(bare()) }.map(Some);
            }
            match (keymap.action("picker", *key).or(keymap.action("scroll", *key)).unwrap_or_default(), key.text()) {
                ("cancel", _) => return Some(None),
                ("accept", _) if is_list => return self.answer(None).map(Some),
                ("accept", _) => return Some(Some(Answer::new(self.editor.expanded()))),
                ("up", _) if is_list => self.selected = (self.selected + count - 1) % count,
                ("down", _) if is_list => self.selected = (self.selected + 1) % count,
                ("pageUp", _) => step = -(LIST_HEIGHT as isize),
                ("pageDown", _) => step = LIST_HEIGHT as isize,
                (_, Some(letter @ ('y' | 'n'))) if matches!(self.form, Form::Confirm { .. }) => {
                    return Some(Some(Answer::new(if letter == 'y' { "yes" } else { "no" })));
                }
                _ => {}
            }
        }
        if self.detail.is_empty() {
            self.selected = self.selected.saturating_add_signed(step).min(count - 1);
        } else {
            let page = self.detail_page as isize;
            self.detail_offset = self.detail_offset.saturating_add_signed(step.clamp(-page, page));
        }
        let before = self.editor.text().to_owned();
        if !matches!(self.form, Form::Confirm { .. })
            && self.editor.handle(input, keymap)
            && self.editor.text() != before
        {
            self.filter();
        }
        None
    }

    /// As many of the keys as fit in `height` rows. The one that cancels is always among them.
    fn hints(&self, look: &Look<'_>, height: usize, keymap: &Keymap) -> Vec<Row> {
        let hint = |binding, name| format!("{} {name}", keymap.name(binding));
        let mut actions: Vec<_> = self.picker.actions.iter().map(|action| hint(action.binding, action.name)).collect();
        loop {
            let mut lines = Vec::<String>::new();
            for hint in actions.iter().chain([&hint("picker.cancel", "cancel")]) {
                match lines.last_mut().filter(|line| line.width() + 3 + hint.width() <= look.width) {
                    Some(line) => *line += &format!(" · {hint}"),
                    None => lines.push(hint.clone()),
                }
            }
            if lines.len() <= height || actions.pop().is_none() {
                return lines.iter().map(|line| clip(vec![span(line, look.theme.fg("dim"))], look.width)).collect();
            }
        }
    }

    /// At most `height` rows, and the cursor among them.
    pub fn draw(&mut self, look: &Look<'_>, height: usize, keymap: &Keymap) -> (Vec<Row>, Option<(usize, usize)>) {
        let (theme, width) = (look.theme, look.width);
        let hints = self.hints(look, (height / 6).clamp(1, 3), keymap);
        let mut rows = paragraph(&self.title, theme.fg("accent").bold(), width);
        rows.truncate((height / 3).max(1));
        let is_masked = matches!(self.form, Form::Input { secret: true, .. });
        let (mut field, (column, row)) = self.editor.draw(width.saturating_sub(2), (height / 3).clamp(1, 8), is_masked);
        // Below a detail, an empty filter is not worth its row.
        let is_unused = matches!(self.form, Form::Pick(_)) && !self.detail.is_empty() && self.editor.text().is_empty();
        field.retain(|_| !is_unused && !matches!(self.form, Form::Confirm { .. }));
        let mut room = height.saturating_sub(rows.len() + field.len() + hints.len());
        let detail = if self.detail.starts_with("--- ") {
            numbered_diff(&self.detail, look)
        } else {
            paragraph(&self.detail, Style::new(), width)
        };
        if !self.detail.is_empty() {
            let fitting = detail.len().min(room.saturating_sub(self.shown.len().min(4)).max(1));
            let cut = usize::from(fitting < detail.len() && fitting > 1);
            self.detail_offset = self.detail_offset.min(detail.len() + cut - fitting);
            self.detail_page = fitting - cut;
            rows.extend(detail.iter().skip(self.detail_offset).take(self.detail_page).cloned());
            let note =
                format!("… {} in all; {} scrolls", text::count(detail.len(), "line"), keymap.name("scroll.pageDown"));
            rows.extend((cut > 0).then(|| clip(vec![span(&note, theme.fg("warning"))], width)));
            room = room.saturating_sub(fitting);
        }
        let cursor = (!field.is_empty()).then_some((column + 2, rows.len() + row));
        rows.extend(indent(field, &span("› ", theme.fg("accent")), &Span::raw("  ")));
        let choices: Vec<_> = self.shown.iter().map(|choice| &self.picker.choices[*choice]).collect();
        rows.extend(list(&choices, self.selected, room.clamp(1, LIST_HEIGHT), look));
        if choices.is_empty() && matches!(self.form, Form::Pick(_)) {
            rows.push(span("  Nothing fits.", theme.fg("muted")).into());
        }
        rows.extend(hints);
        (rows, cursor)
    }
}

/// The part of a list that holds the selected choice.
pub fn list(choices: &[&Choice], selected: usize, height: usize, look: &Look<'_>) -> Vec<Row> {
    let first = selected.saturating_sub(height / 2).min(choices.len().saturating_sub(height));
    let rows = choices.iter().enumerate().skip(first).take(height).map(|(at, choice)| {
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
            vec![span(if at == selected { "→ " } else { "  " }, look.theme.fg("accent")), label],
            vec![detail],
            look.width,
        );
        if at == selected { fill(row, look.theme.bg("selectedBg"), look.width) } else { row }
    });
    rows.collect()
}
