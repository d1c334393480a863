//! Reading the JSON of a call's arguments, and mending the slips that can mean only one thing.

use jsonc_parser::ParseOptions;
use serde_json::Value;

use crate::base::text;
use crate::message::Args;

/// How deep a call's arguments may nest. A session's line nests them further, and no JSON deeper
/// than 128 can be read back.
const DEPTH_LIMIT: usize = 100;

/// An error is worded for the model.
pub fn parse(json: &str) -> Result<Args, String> {
    if json.trim().is_empty() {
        return Ok(Args::new());
    }
    match parse_value(json) {
        Ok(value) => of_value(value),
        Err(error) => {
            Err(format!("the arguments are not valid JSON ({error}): {}", text::shorten(json, 300)))
        }
    }
}

pub fn of_value(value: Value) -> Result<Args, String> {
    match value {
        _ if depth(&value) > DEPTH_LIMIT => {
            Err(format!("the arguments nest over {DEPTH_LIMIT} levels deep"))
        }
        Value::Object(args) => Ok(args),
        Value::Null => Ok(Args::new()),
        // Some models encode the object twice.
        Value::String(inner) if inner.starts_with('{') => parse(&inner),
        other => Err(format!(
            "the arguments are not a JSON object: {}",
            text::shorten(&other.to_string(), 300)
        )),
    }
}

/// The error is that of the text as it was written.
pub fn parse_value(json: &str) -> Result<Value, serde_json::Error> {
    serde_json::from_str(json).or_else(|error| mended(json).ok_or(error))
}

fn depth(value: &Value) -> usize {
    let items = value.as_array().into_iter().flatten();
    items
        .chain(value.as_object().into_iter().flat_map(Args::values))
        .map(|item| 1 + depth(item))
        .max()
        .unwrap_or(0)
}

/// The length of the object or array that `text` starts with, if it is closed.
pub fn extent(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    let mut at = 0;
    while let Some(letter) = text[at..].chars().next() {
        at += match letter {
            '"' | '\'' => string_extent(&text[at..])?,
            _ => letter.len_utf8(),
        };
        match letter {
            '{' | '[' => depth += 1,
            '}' | ']' if depth <= 1 => return Some(at),
            '}' | ']' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The length of the string that `text` starts with, with its quotes.
fn string_extent(text: &str) -> Option<usize> {
    let quote = text.chars().next()?;
    let mut letters = text.char_indices().skip(1);
    while let Some((at, letter)) = letters.next() {
        if letter == '\\' {
            letters.next();
        } else if letter == quote {
            return Some(at + 1);
        }
    }
    None
}

/// Text that was cut short is never completed, since nobody knows what is missing.
fn mended(json: &str) -> Option<Value> {
    let json = json.trim();
    let json = json
        .strip_prefix("```")
        .map_or(json, |fenced| fenced.trim_start_matches("json").trim_start());
    let (mut rest, after) = json.split_at(extent(json)?);
    if !after.chars().all(|c| c.is_whitespace() || "}`".contains(c)) {
        return None;
    }
    let mut strict = String::with_capacity(rest.len());
    let mut depth = 0usize;
    while let Some(at) = rest.find(['"', '\'']) {
        let between = &rest[..at];
        depth = (depth + between.matches(['{', '[']).count())
            .saturating_sub(between.matches(['}', ']']).count());
        if depth > DEPTH_LIMIT {
            return None;
        }
        strict += &without_python_words(between);
        let length = string_extent(&rest[at..])?;
        strict += &mended_string(&rest[at + 1..at + length - 1])?;
        rest = &rest[at + length..];
    }
    if depth + rest.matches(['{', '[']).count() > DEPTH_LIMIT {
        return None;
    }
    strict += &without_python_words(rest);
    // What is left to forgive is trailing commas and bare keys.
    let syntax = ParseOptions {
        allow_missing_commas: false,
        allow_comments: false,
        allow_non_finite_numbers: false,
        ..ParseOptions::default()
    };
    jsonc_parser::parse_to_serde_value(&strict, &syntax).ok()
}

fn without_python_words(text: &str) -> String {
    text.replace("True", "true").replace("False", "false").replace("None", "null")
}

/// A JSON string for the inside of one that may hold raw line breaks and stray backslashes.
fn mended_string(inside: &str) -> Option<String> {
    let mut strict = String::from('"');
    let mut has_stray_backslash = false;
    // Beside a stray backslash, these are more likely a path or a pattern than what JSON says.
    let mut is_doubtful = inside.get(1..3) == Some(":\\") || inside.starts_with(".\\");
    let mut letters = inside.chars();
    while let Some(letter) = letters.next() {
        match (letter, if letter == '\\' { letters.next() } else { None }) {
            (_, Some('\'')) => strict.push('\''),
            // In a script this may be an escape that is meant, or one that is not.
            (_, Some('$' | '`' | '\n')) => return None,
            (_, Some(escaped @ ('"' | '\\' | '/' | 'b' | 'f' | 'n' | 'r' | 't' | 'u'))) => {
                is_doubtful |= matches!(escaped, 'b' | 'f');
                strict.extend(['\\', escaped]);
            }
            (_, Some(other)) => {
                has_stray_backslash = true;
                strict.extend(['\\', '\\', other]);
            }
            ('"', None) => strict += "\\\"",
            (control, None) if control < ' ' => strict += &format!("\\u{:04x}", control as u32),
            (plain, None) => strict.push(plain),
        }
    }
    strict.push('"');
    (!has_stray_backslash || !is_doubtful).then_some(strict)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::parse;

    #[test]
    fn slips_with_one_meaning_are_mended() {
        for (written, meant) in [
            ("{\"a\": \"x\n\ty\"}", json!({"a": "x\n\ty"})),
            (r#"{"a": "\d+\.\w it\'s"}"#, json!({"a": r"\d+\.\w it's"})),
            (
                r#"{'a': 'say "True"', 'b': True, c: [1,],}"#,
                json!({"a": "say \"True\"", "b": true, "c": [1]}),
            ),
            ("```json\n{\"a\": 1}}\n```", json!({"a": 1})),
        ] {
            assert_eq!(parse(written).map(serde_json::Value::from), Ok(meant), "{written}");
        }
    }

    #[test]
    fn what_is_cut_short_or_could_mean_two_things_is_refused() {
        let nested = format!("{{'a': {}{}}}", "[".repeat(50_000), "]".repeat(50_000));
        for written in [
            r#"{"a": "x""#,
            r#"{"a": "x"#,
            r#"{"a": "C:\dir\new"}"#,
            r#"{"a": "\bword\s"}"#,
            r#"{"a": "echo \$1"}"#,
            r#"{"a": 1}{"a": 2}"#,
            r#"{"a": "say "hi""}"#,
            &nested,
        ] {
            assert!(parse(written).is_err(), "{written}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn mending_one_slip_changes_no_text(text in "[a\"'\\\\\n\t{}é,$]{0,20}") {
            let written = format!("{{\"a\": {},}}", json!(text));
            prop_assert_eq!(&parse(&written).expect("only a comma is wrong")["a"], &json!(text));
        }

        #[test]
        fn any_text_gives_arguments_or_a_reason(written in "\\{[a\"'\\\\\n:{}\\[\\]é,u0]{0,20}") {
            prop_assert!(parse(&written).err().is_none_or(|why| why.starts_with("the arguments")));
        }
    }
}
