//! Keeping the theme, the keys and the rest of the look in step with the user's files.

use std::sync::Arc;

use qi::config::Config;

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
        self.transcript.invalidate(true);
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
        let shortcuts = shortcuts.iter().map(|shortcut| (shortcut.key.clone(), shortcut.description.clone()));
        *self.engine.commands.keys.write() = self.keymap.described().into_iter().chain(shortcuts).collect();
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
