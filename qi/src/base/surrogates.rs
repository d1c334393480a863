//! JSON in which a character is cut in half. A JavaScript program writes that when it splits a
//! string inside an emoji.

use std::borrow::Cow;

/// Makes a series of messages valid. Half a character at the end of a string is joined to its other
/// half at the start of a later one, and any other half becomes U+FFFD.
#[derive(Default)]
pub struct SurrogateJoiner {
    /// The escape of a first half, or nothing.
    held: String,
}

impl SurrogateJoiner {
    pub fn repair<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        let unit =
            |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
        let mut mended = String::new();
        let mut copied = 0;
        let mut at = 0;
        let mut first_half = None;
        while let Some(skipped) =
            json.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest))
        {
            at += skipped;
            match unit(at) {
                Some(0xd800..=0xdbff) if matches!(unit(at + 6), Some(0xdc00..=0xdfff)) => at += 12,
                Some(half @ 0xd800..=0xdfff) => {
                    let before = &json[copied..at];
                    let escape = &json[at..at + 6];
                    let after = &json[at + 6..];
                    mended += before;
                    match half {
                        ..0xdc00 if after.starts_with('"') => first_half = Some(escape),
                        0xdc00.. if before.ends_with('"') && !self.held.is_empty() => {
                            mended.extend([&self.held, escape])
                        }
                        _ => mended += "\\ufffd",
                    }
                    copied = at + 6;
                    at += 6;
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::SurrogateJoiner;

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

            #[test]
            fn text_that_is_split_anywhere_comes_out_whole(text in "[a\"\\\\é😀🚫]{0,30}", size in 1..6usize) {
    let units = Vec::from_iter(text.encode_utf16());
    let mut joiner = SurrogateJoiner::default();
    let mut whole = String::new();
                for piece in units.chunks(size) {
                    let escaped: String = piece.iter().map(|unit| format!("\\u{unit:04x}")).collect();
                    whole += &serde_json::from_str::<String>(&joiner.repair(&format!("\"{escaped}\"")))?;
                }
                prop_assert_eq!(whole, text);
            }

            #[test]
            fn valid_json_is_left_alone(json in r#""(\\|u|\\u|d83d|de00|\\ud83d|\\ude00|"|é){0,12}""#) {
                let mended = SurrogateJoiner::default().repair(&json);
                prop_assert!(mended == json || serde_json::from_str::<String>(&json).is_err());
            }
        }
}
