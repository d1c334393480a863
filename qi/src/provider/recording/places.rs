//! Names in the place of this machine's folders, so that a recording replays anywhere.

use serde_json::Value;

use crate::config::Config;

/// How a text's own `{{` is written, so that a template's `{{cwd}}` is not taken for a name.
const BRACES: &str = "{{}}";

/// Each folder with its name, the longest first.
pub struct Places(Vec<(String, &'static str)>);

impl Places {
    pub fn new(config: &Config) -> Self {
        let paths = &config.paths;
        let folders = [
            (Some(&paths.cwd), "{{cwd}}"),
            (Some(&paths.agent), "{{agent}}"),
            (paths.home.as_ref(), "{{home}}"),
        ];
        let mut places: Vec<_> = folders
            .into_iter()
            .filter_map(|(path, name)| Some((path?.to_string_lossy().into_owned(), name)))
            .collect();
        places.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        Self(places)
    }

    /// Only a whole path is named: in a project at `/app`, `src/app` and `/apple` are something
    /// else.
    pub fn name(&self, text: &str) -> String {
        let is_inside = |c: char| c.is_alphanumeric() || "_-}".contains(c);
        self.0.iter().filter(|(path, _)| path.len() > 1).fold(
            text.replace("{{", BRACES),
            |text, (path, name)| {
                let mut named = String::new();
                let mut done = 0;
                for (at, _) in text.match_indices(path) {
                    let rest = &text[at + path.len()..];
                    let goes_on = rest
                        .strip_prefix('.')
                        .unwrap_or(rest)
                        .starts_with(|c| c != '}' && is_inside(c));
                    if !goes_on && !text[..at].ends_with(|c| is_inside(c) || c == '.' || c == '~') {
                        named.extend([&text[done..at], name]);
                        done = at + path.len();
                    }
                }
                named + &text[done..]
            },
        )
    }

    pub fn resolve(&self, mut text: &str) -> String {
        let mut resolved = String::new();
        while let Some(at) = text.find("{{") {
            let mut known =
                self.0.iter().map(|(path, name)| (path.as_str(), *name)).chain([("{{", BRACES)]);
            let (meaning, name) =
                known.find(|(_, name)| text[at..].starts_with(name)).unwrap_or(("{", "{"));
            resolved.extend([&text[..at], meaning]);
            text = &text[at + name.len()..];
        }
        resolved + text
    }
}

pub fn map_strings(json: &mut Value, map: &impl Fn(&str) -> String) {
    match json {
        Value::String(text) => *text = map(text),
        Value::Array(items) => {
            for item in items.iter_mut() {
                map_strings(item, map);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                map_strings(field, map);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_move_to_the_other_machine() {
        let [here, there] = ["/app", "/work"].map(|path| Places(vec![(path.into(), "{{cwd}}")]));
        let moved = |text| there.resolve(&here.name(text));
        assert_eq!(
            moved("cd /app.\n/app/a {/app} file:///app"),
            "cd /work.\n/work/a {/work} file:///work"
        );
        for same in [
            "src/app/main.ts",
            "./app",
            "~/app",
            "${ROOT}/app",
            "/apple",
            "/app.js",
            "{{cwd}}",
            "{{{}}}",
        ] {
            assert_eq!(moved(same), same);
        }
    }
}
