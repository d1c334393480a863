//! A request's JSON, made from the conversation without copying it.

use std::borrow::Cow;
use std::io::{self, Read};

use serde::Serialize;
use serde_json::Value;

use crate::base::Text;
use crate::message::{Args, Image};

/// A shorter text is cheaper to copy than to refer to.
const LONG_TEXT: usize = 256;

pub enum Json<'a> {
    /// Left out of an object, since some hosts refuse a null.
    Absent,
    Str(Cow<'a, str>),
    Text(&'a Text),
    DataUrl(&'a Image),
    Value(Cow<'a, Value>),
    Args(&'a Args),
    List(Vec<Json<'a>>),
    /// Stands in a list for the items that [`Body::extend`] has encoded.
    Items(&'a Body),
    Object(Vec<(&'a str, Json<'a>)>),
}

/// Encoded JSON, whose long texts stay where they are until it is read.
#[derive(Default)]
pub struct Body {
    bytes: Vec<u8>,
    /// Each with its place in `bytes`.
    texts: Vec<(usize, Text)>,
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, texts: Vec::new() }
    }
}

impl From<Json<'_>> for Body {
    fn from(json: Json<'_>) -> Self {
        let mut body = Self::from(Vec::with_capacity(32 << 10));
        body.put(json);
        body
    }
}

impl Body {
    fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let mut from = 0;
        let last = self.texts.last().map_or(0, |(at, _)| *at);
        let pairs = self.texts.iter().flat_map(move |(at, text)| {
            [&self.bytes[std::mem::replace(&mut from, *at)..*at], text.escaped().as_bytes()]
        });
        pairs.chain([&self.bytes[last..]])
    }

    pub fn size(&self) -> usize {
        self.pieces().map(<[u8]>::len).sum()
    }

    pub fn reader(&self) -> impl Read {
        Pieces { current: &[], rest: self.pieces() }
    }

    pub fn parse(&self) -> Value {
        serde_json::from_slice(&self.pieces().collect::<Vec<_>>().concat()).unwrap_or_default()
    }

    fn put(&mut self, json: Json<'_>) {
        match json {
            Json::Absent => self.raw("null"),
            Json::Str(text) => self.string(&text),
            Json::Text(text) => {
                self.raw("\"");
                self.end_string(text);
            }
            Json::DataUrl(image) => {
                self.string(&format!("data:{};base64,", image.mime));
                self.bytes.pop();
                self.end_string(&image.data);
            }
            Json::Value(value) => self.value(&value),
            Json::Args(args) => self.value(args),
            Json::List(items) => {
                self.raw("[");
                self.items(items, self.bytes.len());
                self.raw("]");
            }
            Json::Items(items) => {
                let start = self.bytes.len();
                self.texts.extend(items.texts.iter().map(|(at, text)| (start + at, text.clone())));
                self.bytes.extend_from_slice(&items.bytes);
            }
            Json::Object(fields) => {
                self.raw("{");
                let start = self.bytes.len();
                for (key, value) in
                    fields.into_iter().filter(|(_, value)| !matches!(value, Json::Absent))
                {
                    self.raw(if self.bytes.len() > start { "," } else { "" });
                    self.string(key);
                    self.raw(":");
                    self.put(value);
                }
                self.raw("}");
            }
        }
    }

    /// Adds to the inside of a list.
    pub(super) fn extend(&mut self, items: Vec<Json<'_>>) {
        self.items(items, 0);
    }

    fn items(&mut self, items: Vec<Json<'_>>, start: usize) {
        for item in items {
            self.raw(if self.bytes.len() > start { "," } else { "" });
            self.put(item);
        }
    }

    #[inline(always)]
    fn raw(&mut self, json: &str) {
        self.bytes.extend_from_slice(json.as_bytes());
    }

    fn value(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(&mut self.bytes, value).expect("JSON can be written to memory");
    }

    fn string(&mut self, text: &str) {
        if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            return self.value(text);
        }
        self.bytes.push(b'"');
        self.raw(text);
        self.bytes.push(b'"');
    }

    fn end_string(&mut self, text: &Text) {
        match text.escaped() {
            short if short.len() < LONG_TEXT => self.raw(short),
            _ => self.texts.push((self.bytes.len(), text.clone())),
        }
        self.raw("\"");
    }
}

struct Pieces<'a, I> {
    current: &'a [u8],
    rest: I,
}

impl<'a, I: Iterator<Item = &'a [u8]>> Read for Pieces<'a, I> {
    /// Fills the whole buffer, since each read becomes a write to the socket.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = self.current.read(buffer)?;
        while filled < buffer.len()
            && let Some(next) = self.rest.next()
        {
            self.current = next;
            filled += self.current.read(&mut buffer[filled..])?;
        }
        Ok(filled)
    }
}

macro_rules! object {
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::provider::body::Json::Object(vec![$(($key, $crate::provider::body::Json::from($value))),*])
    };
}
pub(super) use object;

impl<'a> Json<'a> {
    /// Adds a field to an object.
    pub fn set(&mut self, key: &'a str, value: impl Into<Self>) {
        if let Self::Object(fields) = self {
            fields.push((key, value.into()));
        }
    }

    /// Sets a field of an object. Where both the old and the new value are objects, they are
    /// joined.
    pub fn merge(&mut self, key: &'a str, value: &'a Value) {
        let Self::Object(fields) = self else { return };
        match (fields.iter_mut().find(|(known, _)| *known == key), value) {
            (Some((_, old @ Self::Object(_))), Value::Object(inner)) => {
                for (key, value) in inner {
                    old.merge(key, value);
                }
            }
            (Some((_, old)), _) => *old = value.into(),
            (None, _) => fields.push((key, value.into())),
        }
    }

    /// Whether there is a field at a dotted path, which passes through lists.
    pub fn has(&self, path: &str) -> bool {
        let (key, rest) = path.split_once('.').unwrap_or((path, ""));
        match self {
            Self::Absent => false,
            _ if path.is_empty() => true,
            Self::Object(fields) => {
                fields.iter().any(|(known, value)| *known == key && value.has(rest))
            }
            Self::List(items) => items.iter().any(|item| item.has(path)),
            _ => false,
        }
    }

    pub fn remove(&mut self, path: &str) {
        match (self, path.split_once('.')) {
            (Self::Object(fields), None) => fields.retain(|(key, _)| *key != path),
            (Self::Object(fields), Some((key, rest))) => {
                for (_, value) in fields.iter_mut().filter(|(known, _)| *known == key) {
                    value.remove(rest);
                }
            }
            (Self::List(items), _) => {
                for item in items {
                    item.remove(path);
                }
            }
            _ => {}
        }
    }

    /// A list, or nothing if it would be empty.
    pub fn some(items: impl IntoIterator<Item = Self>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        if items.is_empty() { Self::Absent } else { Self::List(items) }
    }
}

macro_rules! convert {
    ($($source:ty => $make:expr),* $(,)?) => {$(
        impl<'a> From<$source> for Json<'a> {
            fn from(value: $source) -> Self {
                let make: fn($source) -> Self = $make;
                make(value)
            }
        }
    )*};
}

convert! {
    &'a str => |text| Json::Str(text.into()),
    &'a String => |text| Json::Str(text.into()),
    String => |text| Json::Str(text.into()),
    &'a Text => Json::Text,
    &'a Args => Json::Args,
    &'a Value => |value| if value.is_null() { Json::Absent } else { Json::Value(Cow::Borrowed(value)) },
    Value => |value| Json::Value(Cow::Owned(value)),
    bool => |flag| Value::from(flag).into(),
    u64 => |number| Value::from(number).into(),
    Vec<Json<'a>> => Json::List,
}

impl<'a, T: Into<Json<'a>>> From<Option<T>> for Json<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Json::Absent, Into::into)
    }
}

/// A call's arguments as the OpenAI protocols want them: JSON inside a string.
pub fn arguments(args: &Args) -> String {
    serde_json::to_string(args).unwrap_or_default()
}

/// Appends parts to the last turn if it has the same role, for protocols whose roles must
/// alternate.
pub fn push_turn<'a>(
    turns: &mut Vec<(&'static str, Vec<Json<'a>>)>,
    role: &'static str,
    parts: Vec<Json<'a>>,
) {
    match turns.last_mut() {
        _ if parts.is_empty() => {}
        Some((last, existing)) if *last == role => existing.extend(parts),
        _ => turns.push((role, parts)),
    }
}
