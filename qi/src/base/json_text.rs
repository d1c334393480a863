//! Text that remembers its JSON form.
//!
//! A conversation is sent whole with every request. Holding plain strings would mean escaping all
//! of it again each turn, and unescaping a session file only to escape it for the wire.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// An immutable, cheaply cloned string. It serialises with `serde_json` only.
#[derive(Clone)]
pub struct Text(Arc<Forms>);

/// At least one form is always set; the other is made on first use.
struct Forms {
    plain: OnceLock<String>,
    json: OnceLock<Box<RawValue>>,
}

impl Text {
    /// Reads it from any deserializer, at the cost of escaping it again when it is written.
    pub(crate) fn from_plain<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }

    /// The text itself.
    pub fn as_str(&self) -> &str {
        self.0.plain.get_or_init(|| {
            // Only an unpaired surrogate fails here; its escape is then shown as it was written.
            serde_json::from_str(self.json().get()).unwrap_or_else(|_| self.escaped().to_owned())
        })
    }

    fn json(&self) -> &RawValue {
        self.0.json.get_or_init(|| {
            serde_json::value::to_raw_value(self.as_str()).expect("a string is valid JSON")
        })
    }

    /// The text as it stands between the quotes of a JSON string.
    pub(crate) fn escaped(&self) -> &str {
        let json = self.json().get();
        &json[1..json.len() - 1]
    }

    /// The length in bytes once escaped.
    pub(crate) fn size(&self) -> usize {
        self.escaped().len()
    }

    pub(crate) fn is_blank(&self) -> bool {
        // Nearly every text shows at its first byte that it is not blank, and need not be
        // unescaped.
        let first = self.json().get().as_bytes()[1];
        (first == b'\\' || first == b'"' || !first.is_ascii_graphic())
            && self.as_str().trim().is_empty()
    }
}

impl Default for Text {
    fn default() -> Self {
        String::new().into()
    }
}

impl From<String> for Text {
    fn from(plain: String) -> Self {
        Self(Arc::new(Forms { plain: plain.into(), json: OnceLock::new() }))
    }
}

impl From<&str> for Text {
    fn from(plain: &str) -> Self {
        plain.to_owned().into()
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), formatter)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        if !json.get().starts_with('"') {
            return Err(D::Error::custom("expected a string"));
        }
        Ok(Self(Arc::new(Forms { plain: OnceLock::new(), json: json.into() })))
    }
}
