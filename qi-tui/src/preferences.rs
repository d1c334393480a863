//! Keeping the theme, the keys and the rest of the look in step with the user's files.

use anyhow::Result;
use qi::internal::Environment;
use qi::internal::terminal::keys::Key;
use qi::protocol::{Command, KeyHelp, Preferences};

use crate::app::App;
use crate::keymap::Keymap;
use crate::theme::{self, Theme};

/// The theme as it was last asked for.
pub struct WantedTheme {
    pub name: String,
    pub is_background_light: bool,
}

pub fn theme_name<'a>(env: &'a Environment, preferences: &'a Preferences) -> &'a str {
    env.get("QI_THEME").unwrap_or(&preferences.theme)
}

impl App {
    pub fn apply_theme(&mut self) -> Result<()> {
        let WantedTheme { name, is_background_light } = &self.wanted_theme;
        let known = theme::files(&self.followed.theme_paths);
        self.appearance.theme =
            Theme::load(&known, name, *is_background_light, &self.surroundings.env)?;
        self.transcript.invalidate();
        self.mirror();
        Ok(())
    }

    pub fn apply_theme_or_warn(&mut self) {
        if let Err(error) = self.apply_theme() {
            self.note("warning", format!("{error:#}"));
        }
    }

    /// Takes up a new status: the settings, and what extensions have registered.
    pub fn follow_status(&mut self) {
        let status = self.client.status();
        self.appearance.views = self.client.views();
        self.appearance.tool_labels.clone_from(&status.tool_labels);
        if status.preferences != self.followed {
            let old = std::mem::replace(&mut self.followed, status.preferences.clone());
            self.follow_preferences(&old);
        }
        self.check_shortcuts();
        self.report_keys();
    }

    /// What a key or an extension has changed stays, unless that very setting is new.
    fn follow_preferences(&mut self, old: &Preferences) {
        let env = &self.surroundings.env;
        let new = &self.followed;
        if old.hide_thinking_block != new.hide_thinking_block {
            self.appearance.hides_thinking = new.hide_thinking_block;
        }
        if theme_name(env, old) != theme_name(env, new) {
            self.wanted_theme.name = theme_name(env, new).to_owned();
        }
        self.appearance.padding = new.output_pad.min(8).into();
        self.transcript.invalidate();
        self.load_keys();
        self.load_themes();
    }

    /// Warns once of each shortcut that can never fire.
    fn check_shortcuts(&mut self) {
        let shortcuts = self.client.status().shortcuts.clone();
        let keys: Vec<_> = shortcuts.iter().map(|shortcut| Key::parse(&shortcut.key)).collect();
        for (at, (shortcut, key)) in shortcuts.iter().zip(&keys).enumerate() {
            let own = |place| Some(format!("{place}.{}", self.keymap.action(place, (*key)?)?));
            let scrolling = if self.painter.is_inline { None } else { own("scroll") };
            let why = match own("app").or(scrolling) {
                _ if key.is_none() => "is not a key".to_owned(),
                Some(action) => format!("is taken by `{action}`, which keybindings.json can move"),
                None if keys[..at].contains(key) => "is taken by another".to_owned(),
                None => continue,
            };
            let warning = format!("an extension's shortcut `{}` {why}", shortcut.key);
            if !self.dead_shortcuts.contains(&warning) {
                self.warn(&warning);
                self.dead_shortcuts.push(warning);
            }
        }
    }

    fn report_keys(&self) {
        let own = self
            .keymap
            .described()
            .into_iter()
            .map(|(key, description)| KeyHelp { key, description });
        self.client.send(Command::Keys {
            keys: own.chain(self.client.status().shortcuts.clone()).collect(),
        });
    }

    pub fn load_keys(&mut self) {
        let old = std::mem::replace(&mut self.keymap, Keymap::load(&self.surroundings.paths));
        for warning in self.keymap.warnings.clone() {
            if !old.warnings.contains(&warning) {
                self.warn(warning);
            }
        }
        self.appearance.expand_key = self.keymap.name("app.expand");
        self.report_keys();
    }

    /// Until there is a session, extensions may yet add themes, so a missing one is no fault.
    pub fn load_themes(&mut self) {
        let files = theme::files(&self.followed.theme_paths).into_iter().map(|(name, _)| name);
        self.theme_names = ["dark".into(), "light".into()].into_iter().chain(files).collect();
        if self.client.state.has_session {
            self.apply_theme_or_warn();
        } else {
            let _ = self.apply_theme();
        }
        self.mirror();
    }
}
