//! JSON in which a character is cut in half. A JavaScript program writes that when it splits a string inside an emoji.

use std::borrow::Cow;

/// Makes a series of messages valid. Half a character at the end of a string is joined to its other half at the start
/// of a later one, and any other half becomes U+FFFD.
#[derive(Default)]
pub struct Mender {
    /// The escape of a first half, or nothing.
    held: String,
}

impl Mender {
    pub fn mend<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
        let (mut mended, mut copied, mut at, mut first_half) = (String::new(), 0, 0, None);
        while let Some(skipped) = json.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
            at += skipped;
            match unit(at) {
                Some(0xd800..=0xdbff) if matches!(unit(at + 6), Some(0xdc00..=0xdfff)) => at += 12,
                Some(half @ 0xd800..=0xdfff) => {
                    let (before, escape, after) = (&json[copied..at], &json[at..at + 6], &json[at + 6..]);
                    mended += before;
                    match half {
                        ..0xdc00 if after.starts_with('"') => first_half = Some(escape),
                        0xdc00.. if before.ends_with('"') && !self.held.is_empty() => {
                            mended.extend([&self.held, escape])
                        }
                        _ => mended += "\\ufffd",
                    }
                    (copied, at) = (at + 6, at + 6);
                }
                _ => at += 2,
            }
        }
        if copied == 0 {
            return json.into();
        }
        self.held = first_half.unwrap_or_default().into();
        (mended + &json[copied..]).into()
    }
}
