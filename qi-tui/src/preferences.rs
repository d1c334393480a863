//! Keeping the theme, the keys and the rest of the look in step with the user's files.

use std::sync::Arc;

use qi::config::Config;
use qi::engine::ui::Shortcut;
use qi::frontend::terminal::keys::Key;

use crate::app::App;
use crate::keymap::Keymap;
use crate::theme::{self, Theme};

pub fn theme_name(config: &Config) -> &str {
    config.env.get("QI_THEME").unwrap_or(&config.settings.theme)
}

impl App {
    pub fn set_theme(&mut self, name: &str, complain: bool) {
        self.wanted_theme.0 = name.to_owned();
        match Theme::load(&self.engine, name, self.wanted_theme.1) {
            Ok(theme) => self.appearance.theme = theme,
            Err(error) if complain => self.note("warning", format!("{error:#}")),
            Err(_) => {}
        }
        self.transcript.invalidate();
        self.mirror();
    }

    /// Takes up a configuration that has been loaded anew. Until a call with `is_ready`, extensions may yet add
    /// themes, so a missing one is no fault.
    pub fn follow_settings(&mut self, is_ready: bool) {
        let config = self.engine.config();
        let old = std::mem::replace(&mut self.followed, config.clone());
        if is_ready || !Arc::ptr_eq(&old, &config) {
            // What a key or an extension has changed stays, unless that very setting is new.
            if old.settings.hide_thinking_block != config.settings.hide_thinking_block {
                self.appearance.hides_thinking = config.settings.hide_thinking_block;
            }
            if theme_name(&old) != theme_name(&config) {
                self.wanted_theme.0 = theme_name(&config).to_owned();
            }
            self.appearance.padding = config.settings.output_pad.min(8).into();
            self.load_keys();
            self.load_themes(is_ready || self.has_session);
        }
        let shortcuts = self.engine.surface.shortcuts.lock().clone();
        self.check_shortcuts(&shortcuts);
        let shortcuts = shortcuts.iter().map(|shortcut| (shortcut.key.clone(), shortcut.description.clone()));
        *self.engine.commands.keys.write() = self.keymap.described().into_iter().chain(shortcuts).collect();
    }

    /// Warns once of each shortcut that can never fire.
    fn check_shortcuts(&mut self, shortcuts: &[Shortcut]) {
        let keys: Vec<_> = shortcuts.iter().map(|shortcut| Key::parse(&shortcut.key)).collect();
        for (at, (shortcut, key)) in shortcuts.iter().zip(&keys).enumerate() {
            let own = |place| Some(format!("{place}.{}", self.keymap.action(place, (*key)?)?));
            let why = match own("app").or_else(|| own("scroll").filter(|_| !self.painter.is_inline)) {
                _ if key.is_none() => "is not a key".to_owned(),
                Some(action) => format!("is taken by `{action}`, which keybindings.json can move"),
                None if keys[..at].contains(key) => "is taken by another".to_owned(),
                None => continue,
            };
            let warning = format!("an extension's shortcut `{}` {why}", shortcut.key);
            if !self.dead_shortcuts.contains(&warning) {
                self.engine.warn(&warning);
                self.dead_shortcuts.push(warning);
            }
        }
    }

    pub fn load_keys(&mut self) {
        let old = std::mem::replace(&mut self.keymap, Keymap::load(&self.followed));
        for warning in self.keymap.warnings.iter().filter(|warning| !old.warnings.contains(warning)) {
            self.engine.warn(warning);
        }
        self.appearance.expand_key = self.keymap.name("app.expand");
    }

    pub fn load_themes(&mut self, complain: bool) {
        let files = theme::files(&self.engine).into_iter().map(|(name, _)| name);
        self.engine.surface.mirror.lock().themes = ["dark".into(), "light".into()].into_iter().chain(files).collect();
        self.set_theme(&self.wanted_theme.0.clone(), complain);
    }
}
