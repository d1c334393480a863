//! Colours by what they mean. Ordinary text and the background stay the terminal's own.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use qi::internal::{Environment, document};
use qi::internal::{files, text};
use ratatui::style::{Color, Modifier, Style};
use serde_json::Value;

#[derive(Default)]
pub struct Theme {
    pub name: String,
    colors: HashMap<String, Color>,
}

fn built_in(light: bool) -> Value {
    let source =
        if light { include_str!("themes/light.json") } else { include_str!("themes/dark.json") };
    source.parse().expect("the built-in themes are valid JSON")
}

/// The themes in these files and folders, each with its name.
pub fn files(roots: &[PathBuf]) -> Vec<(String, PathBuf)> {
    let paths = roots
        .iter()
        .flat_map(|root| if root.is_file() { vec![root.clone()] } else { files::children(root) });
    let themes =
        paths.filter(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")));
    themes.filter_map(|path| Some((path.file_stem()?.to_str()?.to_lowercase(), path))).collect()
}

impl Theme {
    pub fn built_in(light: bool, env: &Environment) -> Self {
        Self::new(if light { "light" } else { "dark" }, &built_in(light), env)
            .expect("the built-in themes are valid")
    }

    /// `light` is what the terminal says of its background, for `auto` and for colours that a file
    /// leaves out.
    pub fn load(
        known: &[(String, PathBuf)],
        name: &str,
        light: bool,
        env: &Environment,
    ) -> Result<Self> {
        let name = name.trim().to_lowercase();
        let Some((_, path)) = known.iter().rfind(|(known, _)| *known == name) else {
            let names = ["auto", "dark", "light"]
                .into_iter()
                .chain(known.iter().map(|(name, _)| name.as_str()));
            anyhow::ensure!(
                ["auto", "dark", "light", ""].contains(&name.as_str()),
                "there is no theme `{name}`.{}",
                text::did_you_mean(&name, names)
            );
            return Ok(Self::built_in(name == "light" || (light && name != "dark"), env));
        };
        let mut own = document::read(path)?;
        let mut shape = built_in(light);
        shape["vars"] = serde_json::json!({});
        shape["extends"] = "".into();
        document::normalize(&mut own, &shape, &mut Vec::new());
        let mut json = built_in(
            own["extends"].as_str().map_or(light, |base| base.eq_ignore_ascii_case("light")),
        );
        document::merge(&mut json, own);
        Self::new(&name, &json, env).with_context(|| path.display().to_string())
    }

    fn new(name: &str, json: &Value, env: &Environment) -> Result<Self> {
        let has_true_color = matches!(env.get("COLORTERM"), Some("truecolor" | "24bit"));
        let mut colors = HashMap::new();
        if env.get("NO_COLOR").is_none() {
            for (key, value) in json["colors"].as_object().into_iter().flatten() {
                let value = value.as_str().and_then(|name| json["vars"].get(name)).unwrap_or(value);
                let word =
                    value.as_str().map_or_else(|| value.to_string(), |word| word.trim().to_owned());
                let long: String = if word.len() == 4 && word.starts_with('#') {
                    word.chars().flat_map(|c| [c, c]).skip(1).collect()
                } else {
                    word
                };
                let color = if long.is_empty() { Some(Color::Reset) } else { long.parse().ok() };
                match color.with_context(|| {
                    format!("`{key}` is {value}, which is no colour such as #6cb6ff, 75 or blue")
                })? {
                    Color::Rgb(red, green, blue) if !has_true_color => colors
                        .insert(key.clone(), Color::Indexed(nearest_of_256([red, green, blue]))),
                    color => colors.insert(key.clone(), color),
                };
            }
        }
        Ok(Self { name: name.to_owned(), colors })
    }

    pub fn fg(&self, key: &str) -> Style {
        self.colors.get(key).map_or_else(Style::new, |color| Style::new().fg(*color))
    }

    /// Without colours, what would have had a background is set off another way.
    pub fn bg(&self, key: &str) -> Style {
        let instead = if key == "userMessageBg" { Modifier::BOLD } else { Modifier::REVERSED };
        self.colors
            .get(key)
            .map_or_else(|| Style::new().add_modifier(instead), |color| Style::new().bg(*color))
    }
}

fn nearest_of_256(wanted: [u8; 3]) -> u8 {
    let color_of = |index: u8| match index {
        232.. => [8 + (index - 232) * 10; 3],
        _ => [36, 6, 1]
            .map(|place| [0, 95, 135, 175, 215, 255][usize::from((index - 16) / place % 6)]),
    };
    let distance = |index: &u8| {
        color_of(*index)
            .iter()
            .zip(wanted)
            .map(|(have, want)| u32::from(have.abs_diff(want)).pow(2))
            .sum::<u32>()
    };
    (16..=255).min_by_key(distance).unwrap_or(7)
}
