//! qi, fullscreen. This crate holds drawing and input only; everything else is the engine's.

mod actions;
mod app;
mod cards;
mod completion;
#[cfg(not(unix))]
mod console;
mod diff;
mod drafts;
mod editor;
mod events;
mod extras;
mod growing;
mod highlight;
mod keymap;
mod layout;
mod look;
mod markdown;
mod painter;
mod panel;
mod preferences;
mod questions;
mod table;
#[cfg(test)]
mod testing;
mod theme;
mod transcript;
mod wrap;

fn main() -> std::process::ExitCode {
    if std::env::args_os().nth(1).is_some_and(|flag| flag == "--licenses") {
        return u8::from(
            qi::internal::print(&two_face::acknowledgement::listing().to_md()).is_err(),
        )
        .into();
    }
    qi::internal::main(qi::internal::Parts {
        #[cfg(feature = "python")]
        python: Some(qi::internal::python_host),
        #[cfg(not(feature = "python"))]
        python: None,
        fullscreen: Some(app::run),
    })
}
