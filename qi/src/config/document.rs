//! JSON files that people edit: read forgivingly, changed without disturbing the rest.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::base::files::{self, Access};
use crate::base::text;
use crate::base::text_file::{Mark, keep_line_endings};

fn syntax() -> ParseOptions {
    ParseOptions {
        allow_missing_commas: false,
        allow_non_finite_numbers: false,
        ..ParseOptions::default()
    }
}

fn bytes(path: &Path) -> Result<Vec<u8>> {
    let bytes = files::optional(files::read_bytes(path, files::INPUT_LIMIT));
    Ok(bytes.with_context(|| format!("cannot read {}", path.display()))?.unwrap_or_default())
}

/// Works like [`parse`], for a file's bytes. Those that are not UTF-8 are harmless in a comment,
/// and an error in a value.
pub fn parse_bytes(bytes: &[u8], path: &Path) -> Result<Value> {
    let (source, damage) = text::decode_checked(bytes);
    let value = parse(&source, path)?;
    match damage {
        Some(damage) if value.to_string().contains('\u{fffd}') => {
            bail!("{}: {damage}; save it as UTF-8", path.display())
        }
        _ => Ok(value),
    }
}

/// Parses JSON with comments. `path` is for the error, which names the line.
pub fn parse(source: &str, path: &Path) -> Result<Value> {
    jsonc_parser::parse_to_serde_value(source, &syntax()).map_err(|error| {
        // The line itself may hold a key, so it is not quoted.
        let hint = match source.get(error.range().start..).and_then(|rest| rest.chars().next()) {
            Some('`') => "; remove the Markdown fence",
            Some('\u{2018}'..='\u{201f}') => "; use straight quotes in place of curly ones",
            _ => "",
        };
        anyhow!(
            "{}, line {}: {}{hint}",
            path.display(),
            error.line_display(),
            error.kind().to_string().to_lowercase()
        )
    })
}

fn object(bytes: &[u8], path: &Path) -> Result<Value> {
    match parse_bytes(bytes, path)? {
        Value::Null => Ok(Map::new().into()),
        value @ Value::Object(_) => Ok(value),
        _ => bail!("{}, line 1: the file must hold one JSON object", path.display()),
    }
}

/// Reads a file that holds one object. A missing or empty file is an empty object.
pub fn read(path: &Path) -> Result<Value> {
    object(&bytes(path)?, path)
}

/// Converts to `T`, naming the key at fault.
pub fn typed<T: DeserializeOwned>(value: &Value) -> Result<T> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| anyhow!("`{}`: {}", error.path(), error.inner()))
}

/// Objects merge key by key; anything else in `over` replaces what was there.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

/// Whether two keys differ only in letter case or word separators.
pub fn same_key(a: &str, b: &str) -> bool {
    let letters = |key| {
        str::bytes(key).filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    };
    letters(a).eq(letters(b))
}

/// Brings `value` to the spelling and types of `shape` wherever the intent is plain:
/// `DefaultModel`, `"8192"`, a lone string for a list. Keys that look like a slip for a known one
/// are described in `slips`.
pub fn normalize(value: &mut Value, shape: &Value, slips: &mut Vec<String>) {
    match (&mut *value, shape) {
        (Value::Object(map), Value::Object(known)) if !known.is_empty() => {
            for (key, mut inner) in std::mem::take(map) {
                match known.iter().find(|(name, _)| same_key(name, &key)) {
                    _ if inner.is_null() => {}
                    Some((name, shape)) => {
                        normalize(&mut inner, shape, slips);
                        map.insert(name.clone(), inner);
                    }
                    None => {
                        if let Some(name) = text::closest(&key, known.keys().map(String::as_str)) {
                            slips.push(format!(
                                "`{key}` is not a known key. Did you mean `{name}`?"
                            ));
                        }
                        map.insert(key, inner);
                    }
                }
            }
        }
        (Value::String(word), Value::Number(_) | Value::Bool(_)) => {
            if let Ok(parsed @ (Value::Number(_) | Value::Bool(_))) =
                word.trim().to_lowercase().parse()
            {
                *value = parsed;
            }
        }
        (Value::String(_), Value::Array(_)) => *value = vec![value.take()].into(),
        (Value::Number(number), Value::Number(whole)) if whole.is_u64() && number.is_f64() => {
            if let Some(float) =
                number.as_f64().filter(|float| float.fract() == 0.0 && *float >= 0.0)
            {
                *value = (float as u64).into();
            }
        }
        _ => {}
    }
}

/// Objects whose keys are names that the user chose, so that `my-proxy` and `myproxy` are two
/// things.
const NAME_TABLES: &[&str] = &["providers", "modelThinkingLevels"];

/// A file that is open for changes.
pub struct Editor {
    root: CstObject,
    literal: bool,
}

impl Editor {
    /// The content with the changes so far.
    pub fn value(&self) -> Value {
        self.root.to_serde_value().unwrap_or_default()
    }

    /// The same file, for one whose own keys are names.
    pub fn literal(&self) -> Self {
        Self { root: self.root.clone(), literal: true }
    }

    /// The property of `object` that the last of `keys` means.
    fn property(&self, object: &CstObject, keys: &[&str]) -> Option<CstObjectProp> {
        let (&key, parents) = keys.split_last()?;
        let is_name =
            self.literal || parents.last().is_some_and(|parent| NAME_TABLES.contains(parent));
        // The last one wins when the file is read, so that is the one to change.
        let named = |exact: bool| {
            let matches = |name: String| if exact { name == key } else { same_key(&name, key) };
            object
                .properties()
                .into_iter()
                .rfind(|property| property.decoded_name().is_some_and(matches))
        };
        // Only qi's own camelCase keys are matched loosely; paths and provider names are taken to
        // the letter.
        named(true).or_else(|| {
            (!is_name && key.bytes().all(|byte| byte.is_ascii_alphabetic()))
                .then(|| named(false))?
        })
    }

    fn parent(&self, keys: &[&str]) -> CstObject {
        (0..keys.len()).fold(self.root.clone(), |object, at| {
            match self.property(&object, &keys[..=at]) {
                Some(property) => property.object_value_or_set(),
                None => object.object_value_or_set(keys[at]),
            }
        })
    }

    pub fn set(&self, keys: &[&str], value: &Value) {
        let Some((key, parents)) = keys.split_last() else { return };
        let object = self.parent(parents);
        match self.property(&object, keys) {
            Some(property) => property.set_value(input(value)),
            None => {
                object.append(key, input(value));
            }
        }
    }

    /// The list at `keys`, made if need be. A lone string there is read as a list of one, so it
    /// becomes that.
    fn list(&self, keys: &[&str]) -> Option<CstArray> {
        let (key, parents) = keys.split_last()?;
        let object = self.parent(parents);
        let Some(property) = self.property(&object, keys) else {
            return Some(object.array_value_or_set(key));
        };
        if let Some(word @ Value::String(_)) =
            property.value().and_then(|value| value.to_serde_value())
        {
            property.set_value(input(&vec![word].into()));
        }
        Some(property.array_value_or_set())
    }

    /// Adds to a list, leaving its other items and their comments alone.
    pub fn push(&self, keys: &[&str], value: &Value) {
        if let Some(list) = self.list(keys) {
            list.append(input(value));
        }
    }

    /// Sets a field of the list item that has this `id`.
    pub fn set_in_item(&self, list: &[&str], id: &str, field: &str, value: &Value) {
        for item in self.list(list).map(|items| items.elements()).unwrap_or_default() {
            match (
                item.as_object(),
                item.as_string_lit(),
                item.to_serde_value().unwrap_or_default(),
            ) {
                (Some(root), _, json) if json["id"] == id => {
                    Self { root, literal: false }.set(&[field], value)
                }
                (_, Some(word), json) if json == id => {
                    drop(word.replace_with(input(&serde_json::json!({"id": id, field: value}))))
                }
                _ => {}
            }
        }
    }

    /// Returns whether the key was there.
    pub fn remove(&self, keys: &[&str]) -> bool {
        let object = (1..keys.len()).try_fold(self.root.clone(), |object, end| {
            self.property(&object, &keys[..end])?.object_value()
        });
        object
            .and_then(|object| self.property(&object, keys))
            .map(|property| property.remove())
            .is_some()
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(map) => {
            CstInputValue::Object(map.iter().map(|(k, v)| (k.clone(), input(v))).collect())
        }
    }
}

/// Reads, changes and replaces a file under a lock. A file that does not parse is left untouched.
pub fn edit<T>(
    path: &Path,
    access: Access,
    change: impl FnOnce(&Editor) -> Result<T>,
) -> Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    // The file itself is replaced by a rename, so the lock is on its folder.
    let _lock =
        files::lock_dir(path.parent().unwrap_or(Path::new("."))).with_context(cannot_write)?;
    let stored = bytes(path)?;
    object(&stored, path)?;
    let (before, damage) = text::decode_checked(&stored);
    if let Some(damage) = damage {
        bail!("{} is unchanged: {damage}, and saving it would lose letters", path.display());
    }
    let tree = CstRootNode::parse(&before, &syntax())?;
    let draft = Editor { root: tree.object_value_or_set(), literal: false };
    let unchanged = tree.to_string();
    let result = change(&draft)?;
    let mut after = tree.to_string();
    if after != unchanged {
        if !after.ends_with('\n') {
            after.push('\n');
        }
        let (mark, _) = Mark::split(&stored)?;
        let after = mark.join(keep_line_endings(&before, &after).into_bytes());
        files::replace(path, &after, access).with_context(cannot_write)?;
    }
    Ok(result)
}

/// Defines an enum that is written as one of a few words, in any letter case.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[serde(try_from = "String", into = "&'static str")]
        pub enum $name { $($(#[$inner])* $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|known| $crate::config::document::same_key(known.as_str(), word));
                found.copied().ok_or_else(|| format!("`{word}` is not one of {}", [$($word),+].join(", ")))
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(word: String) -> Result<Self, String> {
                word.parse()
            }
        }

        impl From<$name> for &'static str {
            fn from(value: $name) -> Self {
                value.as_str()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }
    };
}
pub(crate) use words;
