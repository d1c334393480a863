//! Putting one frame together: the transcript, and below it the editor or a question, and the
//! footer.

use qi::internal::text::{self, compact_number};
use qi::protocol::describe;
use qi::protocol::{Place, Queue};
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use crate::app::App;
use crate::look::Look;
use crate::painter::Frame;
use crate::panel;
use crate::wrap::{Row, clip, indent, span, spread};

const EDITOR_HEIGHT: usize = 8;
const QUEUE_HEIGHT: usize = 3;

/// Rows, and the cursor's column and row among them.
type Field = (Vec<Row>, Option<(usize, usize)>);

fn pad(rows: Vec<Row>, cells: usize) -> Vec<Row> {
    let margin = Span::raw(" ".repeat(cells));
    indent(rows, &margin, &margin)
}

fn at_most(mut rows: Vec<Row>, count: usize) -> Vec<Row> {
    rows.truncate(count);
    rows
}

impl App {
    pub fn finished_rows(&mut self, everything: bool) -> Vec<Row> {
        if self.painter.is_inline {
            pad(
                self.transcript.commit(&self.appearance.look(), everything),
                self.appearance.padding,
            )
        } else {
            Vec::new()
        }
    }

    pub fn frame(&mut self) -> Frame {
        let finished = self.finished_rows(false);
        let height = self.appearance.size.1;
        let padding = self.appearance.padding;
        let footer = pad(self.footer(), padding);
        let (input, cursor) = self.input(height.saturating_sub(footer.len() + 2).max(1));
        let look = self.appearance.look();
        let mut spare = height.saturating_sub(input.len() + footer.len() + 2);
        let mut widget = |place| {
            let rows = at_most(self.extras.draw(place, &look).unwrap_or_default(), spare / 2);
            spare -= rows.len();
            pad(rows, padding)
        };
        let header = widget(Place::Header);
        let above = widget(Place::Above);
        let below = widget(Place::Below);
        let Queue { steering, follow_up } = &self.client.state.queue;
        let queued = steering.len() + follow_up.len();
        let waiting = steering
            .iter()
            .map(|text| ("steer", text))
            .chain(follow_up.iter().map(|text| ("follow-up", text)));
        let queue = waiting.map(|(how, text)| {
            clip(
                vec![span(
                    &format!("{how}: {}", text::one_line(text, look.width)),
                    look.theme.fg("muted"),
                )],
                look.width,
            )
        });
        let room = QUEUE_HEIGHT.min(spare / 2);
        let mut queue: Vec<_> = queue.take(room).collect();
        if let Some(last) = queue.last_mut()
            && queued > room
        {
            *last = span(&format!("… {} more queued", queued + 1 - room), look.theme.fg("muted"))
                .into();
        }
        let queue = pad(queue, padding);
        spare -= queue.len();
        let gap = usize::from(spare > 6);
        let mut view = pad(self.transcript.view(spare - gap, &look), padding);
        view.resize(if self.painter.is_inline { view.len() + gap } else { spare }, Row::default());

        let rule = span(&"─".repeat(self.appearance.size.0), look.theme.fg("border"));
        let mut rows = [header, view, queue, above, vec![self.top_rule()]].concat();
        let cursor = cursor.map(|(column, row)| (column, rows.len() + row));
        rows.extend([input, vec![rule.into()], below, footer].concat());
        Frame {
            finished,
            cursor: cursor.filter(|(_, row)| *row < height),
            rows: at_most(rows, height),
        }
    }

    /// A question, if there is one, and whatever has the keyboard with the cursor in it.
    fn input(&mut self, room: usize) -> Field {
        let margin = usize::from(self.followed.editor_padding_x.min(8));
        let width = self.appearance.size.0.saturating_sub(2 * margin).max(1);
        let (rows, cursor) = if self.is_typing() {
            let has_question = self.has_question();
            let (own, cursor) = self.message(width, if has_question { room / 3 } else { room });
            let mut rows = Vec::new();
            if let Some((question, _)) = self.question(width, room.saturating_sub(own.len() + 1)) {
                let hint = format!(
                    "To answer: {}, or send your message",
                    self.keymap.name("picker.focus")
                );
                rows = at_most(question, room.saturating_sub(own.len() + 1));
                rows.push(clip(vec![span(&hint, self.appearance.theme.fg("warning"))], width));
            }
            let cursor = cursor.map(|(column, row)| (column, rows.len() + row));
            ([rows, own].concat(), cursor)
        } else {
            self.question(width, room).unwrap_or_else(|| self.message(width, room))
        };
        (
            pad(at_most(rows, room), margin),
            cursor.filter(|(_, row)| *row < room).map(|(column, row)| (column + margin, row)),
        )
    }

    fn question(&mut self, width: usize, room: usize) -> Option<Field> {
        let look = Look { width, ..self.appearance.look() };
        let panel = self.panel.as_mut().map(|panel| panel.draw(&look, room, &self.keymap));
        panel.or_else(|| Some((self.extras.draw(Place::Modal, &look)?, None)))
    }

    /// The editor, its replacement, or the search field.
    fn message(&mut self, width: usize, room: usize) -> Field {
        let settings = &self.followed;
        let look = Look { width, ..self.appearance.look() };
        let theme = look.theme;
        let mut shift = 0;
        let replacement = if self.search.is_none() { self.extras.editor() } else { None };
        let (rows, cursor) = if let Some(rows) =
            replacement.and_then(|_| self.extras.draw(Place::Editor, &look))
        {
            (rows, None)
        } else if let Some((field, found)) = &mut self.search {
            let label = span(
                "Search: ",
                theme.fg(if *found || field.text().is_empty() { "accent" } else { "error" }),
            );
            let (mut rows, cursor) = field.draw(look.width.saturating_sub(label.width()), 1, false);
            shift = label.width();
            let hint = if *found || field.text().is_empty() {
                "↑ older · ↓ newer"
            } else {
                "not found"
            };
            (
                vec![spread(
                    [vec![label], rows.remove(0).spans].concat(),
                    vec![span(hint, theme.fg("dim"))],
                    look.width,
                )],
                Some(cursor),
            )
        } else {
            let (rows, cursor) =
                self.editor.draw(look.width.saturating_sub(2), EDITOR_HEIGHT.min(room / 2), false);
            let mut rows = indent(rows, &span("› ", theme.fg("accent")), &Span::raw("  "));
            let choices = self.completer.shown();
            let visible =
                usize::from(settings.autocomplete_max_visible).min(room.saturating_sub(rows.len()));
            rows.extend(panel::list(
                &choices.iter().collect::<Vec<_>>(),
                self.completer.selected,
                true,
                visible,
                &look,
            ));
            shift = 2;
            (rows, Some(cursor))
        };
        (rows, cursor.map(|(column, row)| (column + shift, row)))
    }

    /// The rule above the editor, which also says what is going on.
    fn top_rule(&self) -> Row {
        let theme = &self.appearance.theme;
        let columns = self.appearance.size.0;
        let is_waiting = self.has_question() || self.extras.working_is_hidden;
        let elapsed = self
            .busy_since
            .map(|since| since.elapsed())
            .filter(|elapsed| !is_waiting && *elapsed >= self.extras.frame_time());
        let working = elapsed.map(|elapsed| {
            let message = self.extras.working_message.as_deref().unwrap_or("Working");
            format!(
                "{} {message} {}s · {} stops",
                self.extras.spinner(elapsed),
                elapsed.as_secs(),
                self.keymap.name("app.interrupt")
            )
        });
        let leaving = self
            .primed
            .filter(|(action, _)| *action == "clear")
            .map(|_| format!("{} twice leaves", self.keymap.name("app.clear")));
        let scrolled = (!self.transcript.is_following())
            .then(|| format!("↓ more below ({})", self.keymap.name("scroll.bottom")));
        let labels = [working, leaving, scrolled].into_iter().flatten();
        let labels = labels.flat_map(|label| {
            [span("── ", theme.fg("border")), span(&format!("{label} "), theme.fg("accent"))]
        });
        let mut row = clip(labels.collect(), columns);
        row.spans.push(span(&"─".repeat(columns.saturating_sub(row.width())), theme.fg("border")));
        row
    }

    fn footer(&mut self) -> Vec<Row> {
        let look = self.appearance.look();
        if let Some(rows) = self.extras.draw(Place::Footer, &look) {
            return at_most(rows, self.appearance.size.1 / 4);
        }
        let status = self.client.status();
        let paths = &self.surroundings.paths;
        let dim = look.theme.fg("dim");
        let branch = self.branch.as_ref().map(|branch| format!(" ({branch})")).unwrap_or_default();
        let name = status.name.as_ref().map(|name| format!(" · {name}")).unwrap_or_default();
        let usage = &status.usage;
        let cost =
            if usage.requests == 0 { String::new() } else { format!(" {}", usage.cost_label()) };
        let window = status.model.as_ref().map_or(0, |model| model.context_window);
        let percent = describe::window_percent(status.context_tokens, window);
        let fullness = match percent {
            90.. => look.theme.fg("error"),
            70.. => look.theme.fg("warning"),
            _ => dim,
        };
        let tokens = format!("↑{} ↓{}", compact_number(usage.input), compact_number(usage.output));
        let [fill, percent] =
            [describe::window_fill(status.context_tokens, window), format!("{percent}%")]
                .map(|fill| if window == 0 { String::new() } else { format!("· {fill}") });
        let level = status.thinking.as_ref().map(|level| format!(" · {level}")).unwrap_or_default();
        let model = status
            .model
            .as_ref()
            .map(|model| text::clip(&(model.name.clone() + &level), look.width / 2).into_owned())
            .unwrap_or_default();
        // Where room is short, the window's size goes first, and then the cost.
        let counts = |cost: &str, fill: &str| {
            vec![span(&format!("{tokens}{cost} "), dim), span(fill, fullness)]
        };
        let counts = [counts(&cost, &fill), counts(&cost, &percent)]
            .into_iter()
            .find(|spans| spans.iter().map(Span::width).sum::<usize>() + model.width() < look.width)
            .unwrap_or_else(|| counts("", &percent));
        let mut rows = vec![
            clip(
                vec![span(&format!("{}{branch}{name}", paths.display(&paths.cwd)), dim)],
                look.width,
            ),
            spread(counts, vec![span(&model, look.theme.fg("muted"))], look.width),
        ];
        let statuses = self.extras.statuses.values().cloned().collect::<Vec<_>>().join(" · ");
        rows.extend(
            (!statuses.is_empty()).then(|| clip(vec![span(&statuses, Style::new())], look.width)),
        );
        at_most(rows, self.appearance.size.1 / 4)
    }
}
