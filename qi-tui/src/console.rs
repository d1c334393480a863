//! The keys of a Windows console, read through crossterm.
//!
//! `tty::listen` cannot do it for both front ends: the REPL's line editor reads such a console
//! itself.

use std::io;
use std::sync::Arc;

use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal;
use qi::internal::terminal::keys::{Code, Input, Key};
use qi::internal::terminal::{Inbox, Mail};

pub fn listen(inbox: Arc<Inbox>) -> io::Result<()> {
    terminal::enable_raw_mode()?;
    std::thread::spawn(move || {
        while let Ok(event) = event::read() {
            match event {
                Event::Resize(..) => inbox.post(Mail::Resized),
                Event::Key(key) if !key.is_release() => {
                    let named = || {
                        Key::parse(
                            &key.code
                                .to_string()
                                .replace(' ', "")
                                .replace("BackTab", "tab")
                                .replace("Del", "delete"),
                        )
                        .map(|key| key.code)
                    };
                    let code =
                        if let KeyCode::Char(c) = key.code { Some(Code::Char(c)) } else { named() };
                    let [ctrl, alt, shift] =
                        [KeyModifiers::CONTROL, KeyModifiers::ALT, KeyModifiers::SHIFT]
                            .map(|held| key.modifiers.contains(held));
                    for code in code {
                        inbox.post(Mail::Input(Input::Key(Key::new(code, ctrl, alt, shift))));
                    }
                }
                _ => {}
            }
        }
        inbox.post(Mail::Closed);
    });
    Ok(())
}
