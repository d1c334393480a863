//! What extensions have put on the screen.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use qi::protocol::{Piece, Place};

use crate::look::Look;
use crate::wrap::Row;

const FRAMES: [&str; 8] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠇"];

#[derive(Default)]
pub struct Extras {
    pub statuses: BTreeMap<String, String>,
    pub working_message: Option<String>,
    pub working_is_hidden: bool,
    pub spinner_frames: Option<Vec<String>>,
    pub spinner_interval_ms: Option<u64>,
    /// Python was too busy to hear of a change to the draft, so qi's own editor stands in for the
    /// replacement.
    pub editor_is_behind: bool,

    views: Vec<(Place, String, u64)>,
    /// Asking Python takes a moment, so a component is drawn again only when it says so or the
    /// width changes.
    drawn: HashMap<(u64, usize), Option<Vec<Piece>>>,
}

impl Extras {
    pub fn place(&mut self, place: Place, key: String, view: Option<u64>) {
        let at = self.views.iter().position(|(there, name, _)| *there == place && *name == key);
        let at = at.inspect(|at| drop(self.views.remove(*at))).unwrap_or(self.views.len());
        self.views.splice(at..at, view.map(|view| (place, key, view)));
        self.refresh();
    }

    pub fn refresh(&mut self) {
        self.drawn.clear();
    }

    pub fn view(&self, place: Place) -> Option<u64> {
        self.views.iter().find(|(there, ..)| *there == place).map(|(.., view)| *view)
    }

    /// The replacement editor, if there is one and it is up to date.
    pub fn editor(&self) -> Option<u64> {
        if self.editor_is_behind { None } else { self.view(Place::Editor) }
    }

    /// The rows in a place; `None` if nothing there can be drawn, so that qi's own shows.
    pub fn draw(&mut self, place: Place, look: &Look<'_>) -> Option<Vec<Row>> {
        let views = look.views?;
        let here = self.views.iter().filter(|(there, ..)| *there == place);
        let drawings = here.filter_map(|(.., view)| {
            self.drawn
                .entry((*view, look.width))
                .or_insert_with(|| views.draw(*view, look.width))
                .as_deref()
                .map(|pieces| look.pieces(pieces))
        });
        drawings.reduce(|above, below| [above, below].concat())
    }

    pub fn frame_time(&self) -> Duration {
        Duration::from_millis(self.spinner_interval_ms.unwrap_or(120).clamp(30, 1000))
    }

    pub fn spinner(&self, elapsed: Duration) -> &str {
        let tick = (elapsed.as_millis() / self.frame_time().as_millis()) as usize;
        match &self.spinner_frames {
            Some(frames) => frames.get(tick % frames.len().max(1)).map_or("", String::as_str),
            None => FRAMES[tick % FRAMES.len()],
        }
    }
}
