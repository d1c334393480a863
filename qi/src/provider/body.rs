//! A request body that borrows from the conversation. `serde_json::Value` would copy all of it on every turn.

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::base::Text;
use crate::message::Args;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Json<'a> {
    /// Left out of an object, since some hosts refuse a null.
    Absent,
    Str(Cow<'a, str>),
    Text(&'a Text),
    Value(Cow<'a, Value>),
    Args(&'a Args),
    List(Vec<Json<'a>>),
    #[serde(serialize_with = "present_fields")]
    Object(Vec<(&'a str, Json<'a>)>),
}

fn present_fields<S: Serializer>(fields: &[(&str, Json<'_>)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(fields.iter().filter(|(_, value)| !matches!(value, Json::Absent)).map(|(k, v)| (k, v)))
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

pub fn data_url(image: &crate::message::Image) -> String {
    format!("data:{};base64,{}", image.mime, image.data)
}

/// Appends parts to the last turn if it has the same role, for protocols whose roles must alternate.
pub fn push_turn<'a>(turns: &mut Vec<(&'static str, Vec<Json<'a>>)>, role: &'static str, parts: Vec<Json<'a>>) {
    match turns.last_mut() {
        _ if parts.is_empty() => {}
        Some((last, existing)) if *last == role => existing.extend(parts),
        _ => turns.push((role, parts)),
    }
}
