//! Text being typed: several lines, a kill ring, undo, and large pastes folded into a marker.

use std::ops::Range;

use qi::internal::terminal;
use qi::internal::terminal::keys::Input;
use qi::internal::text;
use ratatui::style::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::keymap::Keymap;
use crate::wrap::{Row, span};

/// A paste of more lines or bytes than this is folded.
const FOLD_ABOVE: (usize, usize) = (10, 1000);
/// How many edits can be undone, and how many bytes of removed text are kept for that.
const UNDO_LIMIT: (usize, usize) = (200, 8 << 20);
/// Ends a marker. It takes no cell and `text::printable` removes it, so no text from elsewhere
/// passes for a marker.
const SEAL: char = '\u{2069}';

/// What undoes an edit: the range that it filled, and the text and the cursor from before.
struct Edit {
    added: Range<usize>,
    removed: String,
    cursor: usize,
}

#[derive(Clone, Default, PartialEq)]
enum Last {
    #[default]
    Other,
    Typed,
    Killed,
    Yanked(Range<usize>),
}

#[derive(Default)]
pub struct Editor {
    text: String,
    cursor: usize,
    last: Last,
    undo: Vec<Edit>,
    ring: Vec<String>,
    /// Each marker, and the text that it stands for.
    folded: Vec<(String, String)>,
    /// The width of the last drawing, for moving up and down through wrapped rows.
    width: usize,
}

fn cells(grapheme: &str) -> usize {
    if grapheme == "\t" { 4 } else { grapheme.width() }
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn cursor(&self) -> usize {
        self.cursor
    }

    /// The text with its pastes unfolded.
    pub fn expanded(&self) -> String {
        self.unfold(&self.text)
    }

    fn unfold(&self, text: &str) -> String {
        self.folded
            .iter()
            .rev()
            .fold(text.to_owned(), |text, (marker, pasted)| text.replace(marker, pasted))
    }

    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), &text::printable(text));
    }

    /// Puts a text that the engine handed back in front of the draft, whose pastes stay folded.
    pub fn take_back(&mut self, returned: &str) {
        self.replace(0..self.text.len(), &terminal::merge_drafts(returned, &self.text));
    }

    /// How many bytes of the expanded text come after the cursor.
    pub fn after_cursor(&self) -> usize {
        self.unfold(&self.text[self.cursor..]).len()
    }

    /// Puts another draft in this one's place, and returns this one. What was cut stays at hand.
    pub fn swap(&mut self, other: Self) -> Self {
        let ring = std::mem::take(&mut self.ring).iter().map(|cut| self.unfold(cut)).collect();
        let width = self.width;
        std::mem::replace(self, Self { ring, width, last: Last::Other, ..other })
    }

    pub fn replace(&mut self, range: Range<usize>, with: &str) {
        let mut bytes = 0;
        let kept = self.undo.iter().rev().take(UNDO_LIMIT.0).take_while(|edit| {
            bytes += edit.removed.len();
            bytes <= UNDO_LIMIT.1
        });
        let dropped = self.undo.len() - kept.count();
        self.undo.drain(..dropped);
        let added = range.start..range.start + with.len();
        self.undo.push(Edit {
            added,
            removed: self.text[range.clone()].to_owned(),
            cursor: self.cursor,
        });
        self.cursor = range.start + with.len();
        self.last = Last::Other;
        self.text.replace_range(range, with);
    }

    pub fn insert(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, text);
    }

    pub fn paste(&mut self, text: &str) {
        let lines = text.lines().count();
        if lines <= FOLD_ABOVE.0 && text.len() <= FOLD_ABOVE.1 {
            return self.insert(text);
        }
        let size =
            if lines > 1 { text::count(lines, "line") } else { text::count(text.len(), "byte") };
        let marker = format!("[paste {}: {size}]{SEAL}", self.folded.len() + 1);
        self.insert(&marker);
        self.folded.push((marker, text.to_owned()));
    }

    /// The marker that `at` is inside of, or else just `at`. Half a marker would stand for nothing.
    fn whole(&self, at: usize) -> Range<usize> {
        let markers =
            self.folded.iter().flat_map(|(marker, _)| self.text.match_indices(marker.as_str()));
        let mut ranges = markers.map(|(start, marker)| start..start + marker.len());
        ranges.find(|range| range.start < at && at < range.end).unwrap_or(at..at)
    }

    /// One step to the left, where a marker counts as one character.
    fn left(&self) -> usize {
        let before = &self.text[..self.cursor];
        self.whole(self.cursor - before.graphemes(true).next_back().map_or(0, str::len)).start
    }

    fn right(&self) -> usize {
        let after = &self.text[self.cursor..];
        self.whole(self.cursor + after.graphemes(true).next().map_or(0, str::len)).end
    }

    fn kill(&mut self, to: usize, was: &Last) {
        let range = to.min(self.cursor)..to.max(self.cursor);
        let cut = self.text[range.clone()].to_owned();
        let backwards = to < self.cursor;
        match self.ring.last_mut() {
            Some(latest) if *was == Last::Killed => {
                latest.insert_str(if backwards { 0 } else { latest.len() }, &cut)
            }
            _ if cut.is_empty() => return,
            _ => self.ring.push(cut),
        }
        self.replace(range, "");
        self.last = Last::Killed;
    }

    fn yank(&mut self, over: Range<usize>) {
        if let Some(text) = self.ring.last().cloned() {
            self.replace(over.clone(), &text);
            self.last = Last::Yanked(over.start..self.cursor);
        }
    }

    /// Returns false for a key that means nothing here, and for Up on the first row or Down on the
    /// last.
    pub fn handle(&mut self, input: &Input, keymap: &Keymap) -> bool {
        let key = match input {
            Input::Key(key) => *key,
            Input::Paste(text) => {
                self.paste(text);
                return true;
            }
            _ => return false,
        };
        let was = std::mem::take(&mut self.last);
        let (before, after) = self.text.split_at(self.cursor);
        let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
        let word_left = before.trim_end_matches(is_gap).trim_end_matches(|c| !is_gap(c)).len();
        let word_right = self.text.len()
            - after.trim_start_matches(is_gap).trim_start_matches(|c| !is_gap(c)).len();
        let word_left = self.whole(word_left).start;
        let word_right = self.whole(word_right).end;
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        let end = self.cursor + after.find('\n').unwrap_or(after.len());
        match (keymap.action("editor", key).unwrap_or_default(), key.text()) {
            ("newline", _) => self.insert("\n"),
            ("up", _) => return self.move_by_row(-1),
            ("down", _) => return self.move_by_row(1),
            ("left", _) => self.cursor = self.left(),
            ("right", _) => self.cursor = self.right(),
            ("wordLeft", _) => self.cursor = word_left,
            ("wordRight", _) => self.cursor = word_right,
            ("lineStart", _) => self.cursor = start,
            ("lineEnd", _) => self.cursor = end,
            ("backspace", _) => self.replace(self.left()..self.cursor, ""),
            ("delete", _) => self.replace(self.cursor..self.right(), ""),
            ("killWordLeft", _) => self.kill(word_left, &was),
            ("killWordRight", _) => self.kill(word_right, &was),
            ("killToStart", _) => {
                self.kill(if start == self.cursor { self.left() } else { start }, &was)
            }
            ("killToEnd", _) => {
                self.kill(if end == self.cursor { self.right() } else { end }, &was)
            }
            ("yank", _) => self.yank(self.cursor..self.cursor),
            ("yankPop", _) => {
                if let Last::Yanked(range) = was {
                    self.ring.rotate_right(1);
                    self.yank(range);
                }
            }
            ("undo", _) => {
                if let Some(Edit { added, removed, cursor }) = self.undo.pop() {
                    self.text.replace_range(added, &removed);
                    self.cursor = cursor;
                }
            }
            (_, Some(character)) => {
                self.insert(character.encode_utf8(&mut [0; 4]));
                // A word is one step of undo.
                if let ([.., word, _], true) =
                    (&mut self.undo[..], was == Last::Typed && character != ' ')
                {
                    word.added.end = self.cursor;
                    self.undo.pop();
                }
                self.last = Last::Typed;
            }
            _ => return false,
        }
        true
    }

    /// The rows that the text takes, and which of them holds the cursor.
    fn layout(&self) -> (Vec<Range<usize>>, usize) {
        let mut rows = Vec::new();
        let mut start = 0;
        let mut used = 0;
        let mut gap = None;
        for (at, grapheme) in self.text.grapheme_indices(true) {
            if grapheme != "\n" && used + cells(grapheme) >= self.width.max(3) {
                let cut = gap.take().unwrap_or(at);
                rows.push(start..cut);
                start = cut;
                used = self.text[cut..at].graphemes(true).map(cells).sum();
            }
            used += cells(grapheme);
            match grapheme {
                "\n" => {
                    rows.push(start..at);
                    start = at + 1;
                    used = 0;
                    gap = None;
                }
                " " => gap = Some(at + 1),
                _ => {}
            }
        }
        rows.push(start..self.text.len());
        let current = rows.iter().rposition(|row| row.start <= self.cursor).unwrap_or(0);
        (rows, current)
    }

    fn column(&self, row: &Range<usize>) -> usize {
        self.text[row.start..self.cursor].graphemes(true).map(cells).sum()
    }

    fn move_by_row(&mut self, step: isize) -> bool {
        let (rows, current) = self.layout();
        let Some(target) = current.checked_add_signed(step).and_then(|row| rows.get(row)) else {
            return false;
        };
        let mut left = self.column(&rows[current]);
        let passed = self.text[target.clone()].graphemes(true).take_while(|grapheme| {
            left.checked_sub(cells(grapheme)).map(|rest| left = rest).is_some()
        });
        let landing = self.whole(target.start + passed.map(str::len).sum::<usize>());
        self.cursor = if step < 0 { landing.start } else { landing.end };
        true
    }

    /// At most `height` rows around the cursor, and the cursor's column and row among them.
    pub fn draw(
        &mut self,
        width: usize,
        height: usize,
        masked: bool,
    ) -> (Vec<Row>, (usize, usize)) {
        self.width = width;
        let (rows, current) = self.layout();
        let first = (current + 1).saturating_sub(height.max(1));
        let drawn = rows.iter().skip(first).take(height.max(1)).map(|row| &self.text[row.clone()]);
        let drawn = drawn.map(|row| {
            span(&if masked { "*".repeat(row.width()) } else { row.to_owned() }, Style::new())
                .into()
        });
        (drawn.collect(), (self.column(&rows[current]), current - first))
    }
}

#[cfg(test)]
mod tests {
    use qi::internal::terminal::keys::Key;

    use super::*;
    use crate::testing::Dice;

    #[test]
    fn undo_keeps_what_changed_and_only_so_much_of_it() {
        let mut editor = Editor::default();
        let large = "x".repeat(UNDO_LIMIT.1 / 4);
        let kept =
            |editor: &Editor| editor.undo.iter().map(|edit| edit.removed.len()).sum::<usize>();
        editor.insert(&large);
        for _ in 0..10 {
            editor.insert(" ");
        }
        assert_eq!(kept(&editor), 0);
        for _ in 0..10 {
            editor.replace(0..large.len(), &large);
        }
        assert!(kept(&editor) <= UNDO_LIMIT.1 + large.len());
    }

    #[test]
    fn any_keys_at_any_width_keep_the_cursor_in_view_and_a_marker_whole() {
        let keys = "a space 界 🎉 \u{301} \u{200d} ctrl+j up down left right alt+b alt+f home end \
                    backspace delete ctrl+w alt+d ctrl+u ctrl+k ctrl+y alt+y ctrl+-";
        let pastes = ["one\ttwo\n❤️".to_owned(), "line\n".repeat(12)].map(Input::Paste);
        let inputs: Vec<_> =
            keys.split(' ').map(|key| Input::Key(Key::parse(key).unwrap())).chain(pastes).collect();
        let keymap = Keymap::default();
        let mut dice = Dice::default();
        for _ in 0..300 {
            let mut editor = Editor::default();
            for _ in 0..40 {
                editor.handle(&inputs[dice.below(inputs.len())], &keymap);
                let height = 1 + dice.below(4);
                let (rows, (_, row)) = editor.draw(dice.below(30), height, false);
                assert!(row < rows.len() && rows.len() <= height, "{:?}", editor.text);
                assert!(!editor.expanded().contains(['[', ']']), "{:?}", editor.text);
            }
        }
    }
}
