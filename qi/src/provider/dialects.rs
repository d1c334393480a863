//! Tool calls that a model has written as text, in any of the ways that models are trained to.

use serde_json::Value;

use super::arguments;
use crate::message::Args;

/// Markup that opens a call or a group of them, and says nothing more.
const OPENERS: &[&str] = &[
    "<tool_call>",
    "<tool_calls>",
    "<toolcall>",
    "<function_call>",
    "<function_calls>",
    "<tool_use>",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "<|python_tag|>",
    "<|tool_call|>",
    "<|tool_call_start|>",
    "<|tool_calls_section_begin|>",
    "<|tool_call_begin|>",
    "<｜tool▁calls▁begin｜>",
    "<｜tool▁call▁begin｜>",
    "<｜DSML｜function_calls>",
    "<｜DSML｜tool_calls>",
    "<|start|>assistant",
    "<|channel|>commentary to=",
];

/// Markup that opens a call and goes on with its name.
const NAMING_OPENERS: &[&str] = &["<function=", "<invoke name=", "<｜DSML｜invoke name="];

/// What may stand between a name and the JSON of its arguments.
const SEPARATORS: &[&str] = &[
    "[ARGS]",
    "<|tool_call_argument_begin|>",
    "<｜tool▁sep｜>",
    "<|constrain|>json",
    "<|message|>",
    "```json",
    "json",
];

const NAME_KEYS: [&str; 5] = ["name", "tool", "tool_name", "function", "recipient_name"];
const ARGUMENT_KEYS: [&str; 6] =
    ["arguments", "parameters", "args", "input", "params", "tool_input"];

pub struct Written {
    pub name: String,
    /// An error says why the arguments cannot be read.
    pub args: Result<Args, String>,
}

/// One or more calls at the start of a text.
pub struct Attempt<'a> {
    pub calls: Vec<Written>,
    /// Whether markup shows it to be a call, where bare JSON could be data.
    pub has_markup: bool,
    /// What follows the calls.
    pub rest: &'a str,
}

pub fn starts_with_markup(text: &str) -> bool {
    OPENERS.iter().chain(NAMING_OPENERS).any(|opener| text.starts_with(opener))
}

/// Reads the calls that `text` starts with. After markup there may be none that can be read.
pub fn read(text: &str) -> Option<Attempt<'_>> {
    let has_markup = starts_with_markup(text);
    let mut calls = Vec::new();
    let mut rest = text;
    loop {
        let start = skip(rest, OPENERS);
        let is_marked = starts_with_markup(rest);
        let read = read_element(start)
            .or_else(|| read_json(start, is_marked))
            .or_else(|| is_marked.then(|| read_named(start))?);
        let Some((more, after)) = read else { break };
        calls.extend(more);
        rest = skip_closers(after);
    }
    (has_markup || !calls.is_empty()).then_some(Attempt { calls, has_markup, rest })
}

fn skip<'a>(mut text: &'a str, marks: &[&str]) -> &'a str {
    loop {
        text = text.trim_start();
        match marks.iter().find_map(|mark| text.strip_prefix(mark)) {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}

fn skip_closers(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || ",;}".contains(c));
        text = text.strip_prefix("```<").map_or(text, |_| &text[3..]);
        let is_closer =
            ["</", "<|", "<｜", "[END_", "[/"].iter().any(|start| text.starts_with(start));
        match text
            .find(['>', ']'])
            .filter(|end| is_closer && *end < 60 && !starts_with_markup(text))
        {
            Some(end) => text = &text[end + 1..],
            None => return text,
        }
    }
}

/// Splits off a tool's name, which some dialects write as `functions.read:0`.
fn split_name(text: &str) -> Option<(String, &str)> {
    let text = text.trim_start_matches(['"', '\'']);
    let length = text
        .find(|c: char| !c.is_ascii_alphanumeric() && !"_-.:".contains(c))
        .unwrap_or(text.len());
    let name = plain_name(&text[..length]);
    (!name.is_empty()).then(|| (name, text[length..].trim_start_matches(['"', '\''])))
}

fn plain_name(name: &str) -> String {
    name.trim_start_matches("functions.").split(':').next().unwrap_or_default().to_owned()
}

/// `{"name": …, "arguments": …}`, a list of those, or OpenAI's own form.
fn read_json(text: &str, is_marked: bool) -> Option<(Vec<Written>, &str)> {
    if !text.starts_with('{')
        && !text.strip_prefix('[').is_some_and(|list| list.trim_start().starts_with('{'))
    {
        return None;
    }
    // The arguments are whole if only the brace around the call is missing.
    let unclosed = text.split("</").next().unwrap_or(text).trim_end();
    let (json, rest) = match arguments::extent(text) {
        Some(length) => (text[..length].to_owned(), &text[length..]),
        None if unclosed.ends_with('}') => (format!("{unclosed}}}"), &text[unclosed.len()..]),
        None => (text.to_owned(), ""),
    };
    match arguments::parse_value(&json) {
        Ok(value) => Some((calls_in(value, is_marked)?, rest)),
        Err(error) => {
            let head = crate::base::text::head(text, 120);
            let (_, after_key) = head.split_once("name")?;
            let (name, after_name) =
                split_name(after_key.trim_start_matches(['"', '\'', ':', ' ']))?;
            let why = format!("the call is not valid JSON ({error})");
            let has_arguments = ARGUMENT_KEYS.iter().any(|key| {
                after_name.trim_start_matches([',', ' ', '\n', '"', '\'']).starts_with(key)
            });
            has_arguments.then(|| (vec![Written { name, args: Err(why) }], ""))
        }
    }
}

fn calls_in(value: Value, is_marked: bool) -> Option<Vec<Written>> {
    let mut fields = match value {
        Value::Array(items) if !items.is_empty() => {
            let each: Option<Vec<_>> =
                items.into_iter().map(|item| calls_in(item, is_marked)).collect();
            return Some(each?.into_iter().flatten().collect());
        }
        Value::Object(fields) => fields,
        _ => return None,
    };
    for key in ["tool_calls", "tool_call", "function_call", "function"] {
        if fields.get(key).is_some_and(|inner| inner.is_object() || inner.is_array()) {
            return calls_in(fields.shift_remove(key)?, is_marked);
        }
    }
    let name = NAME_KEYS.iter().find_map(|key| fields.shift_remove(*key))?;
    let args = ARGUMENT_KEYS.iter().find_map(|key| fields.shift_remove(*key));
    fields.retain(|key, _| !["id", "type"].contains(&key.as_str()));
    let args = match args {
        // With more keys it is data, such as the definition of a tool.
        Some(args) if fields.is_empty() || is_marked => args,
        None if is_marked => fields.into(),
        _ => return None,
    };
    Some(vec![Written { name: plain_name(name.as_str()?), args: arguments::of_value(args) }])
}

/// `<function=read>` or `<invoke name="read">`, with an element for each parameter or with JSON.
fn read_element(text: &str) -> Option<(Vec<Written>, &str)> {
    let (name, rest) =
        split_name(NAMING_OPENERS.iter().find_map(|opener| text.strip_prefix(opener))?)?;
    let mut rest = rest.strip_prefix('>')?.trim_start();
    if rest.starts_with('{') {
        return Some(with_json(name, rest));
    }
    let mut args = Args::new();
    let openers = ["<parameter=", "<parameter name=", "<｜DSML｜parameter name="];
    while let Some(parameter) = openers.iter().find_map(|opener| rest.strip_prefix(opener)) {
        let closer =
            if rest.starts_with("<｜") { "</｜DSML｜parameter>" } else { "</parameter>" };
        let (key, after) = split_name(parameter)?;
        let Some((value, after)) = after.split_once('>')?.1.split_once(closer) else {
            return Some(unfinished(name));
        };
        // In this form a value stands on lines of its own.
        let is_padded = rest.starts_with(openers[0]);
        let inner = value
            .strip_prefix('\n')
            .and_then(|value| value.strip_suffix('\n'))
            .filter(|_| is_padded);
        args.insert(key, inner.unwrap_or(value).into());
        rest = after.trim_start();
    }
    Some(if rest.starts_with("</") {
        (vec![Written { name, args: Ok(args) }], rest)
    } else {
        unfinished(name)
    })
}

/// A bare name after markup, followed by JSON or by keys and values.
fn read_named(text: &str) -> Option<(Vec<Written>, &str)> {
    let (name, rest) = split_name(text.strip_prefix("function<｜tool▁sep｜>").unwrap_or(text))?;
    let mut rest = skip(rest, SEPARATORS);
    if rest.starts_with('{') {
        return Some(with_json(name, rest));
    }
    let mut args = Args::new();
    while let Some(pair) = rest.strip_prefix("<arg_key>") {
        let (key, after) = pair.split_once("</arg_key>")?;
        let value = after
            .trim_start()
            .strip_prefix("<arg_value>")
            .and_then(|value| value.split_once("</arg_value>"));
        let Some((value, after)) = value else { return Some(unfinished(name)) };
        args.insert(key.into(), value.into());
        rest = after.trim_start();
    }
    rest.starts_with("</tool_call>").then(|| (vec![Written { name, args: Ok(args) }], rest))
}

fn with_json(name: String, text: &str) -> (Vec<Written>, &str) {
    let (json, rest) = text.split_at(arguments::extent(text).unwrap_or(text.len()));
    (vec![Written { name, args: arguments::parse(json) }], rest)
}

fn unfinished<'a>(name: String) -> (Vec<Written>, &'a str) {
    (vec![Written { name, args: Err("the call is not complete".into()) }], "")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::read;

    #[test]
    fn every_dialect_gives_the_same_call() {
        let json = r#"{"name": "read", "arguments": {"path": "a b"}}"#;
        let args = r#"{"path": "a b"}"#;
        for written in [
            json.to_owned(),
            json[..json.len() - 1].to_owned(),
            format!("<tool_call>\n{json}\n</tool_call>"),
            format!("[TOOL_CALLS][{json}]"),
            format!("[TOOL_CALLS]read[ARGS]{args}"),
            format!(r#"<|python_tag|>{{"type": "function", "name": "read", "parameters": {args}}}<|eom_id|>"#),
            json!({"tool_calls": [{"id": "1", "function": {"name": "read", "arguments": args}}]}).to_string(),
            format!("<function=read>{args}</function>"),
            "<tool_call>\n<function=read>\n<parameter=path>\na b\n</parameter>\n</function>\n</tool_call>".into(),
            "<function_calls><invoke name=\"read\"><parameter name=\"path\">a b</parameter></invoke></function_calls>".into(),
            "<｜DSML｜invoke name=\"read\"><｜DSML｜parameter name=\"path\" string=\"true\">a b</｜DSML｜parameter></｜DSML｜invoke>".into(),
            "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a b</arg_value>\n</tool_call>".into(),
            format!("<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{args}<|tool_call_end|>"),
            format!("<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>read\n```json\n{args}\n```<｜tool▁call▁end｜>"),
            format!("<|channel|>commentary to=functions.read <|constrain|>json<|message|>{args}<|call|>"),
        ] {
            let attempt = read(&written).expect(&written);
            let calls: Vec<_> = attempt.calls.into_iter().map(|call| json!([call.name, call.args.ok()])).collect();
            assert_eq!((calls, attempt.rest), (vec![json!(["read", {"path": "a b"}])], ""), "{written}");
        }
    }

    #[test]
    fn data_is_no_call_and_a_broken_call_has_no_arguments() {
        for data in [
            r#"{"name": "read"}"#,
            r#"{"name": "read", "description": "x", "parameters": {}}"#,
            "[]",
            "{oops",
        ] {
            assert!(read(data).is_none(), "{data}");
        }
        for broken in [
            r#"{"name": "bash", "arguments": {"command": "rm -r /a"#,
            "<function=bash><parameter=command>rm -r /a",
        ] {
            assert!(read(broken).expect(broken).calls[0].args.is_err(), "{broken}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_is_left_is_the_end_of_the_text(text in r#"(<tool_call>|</tool_call>|<function=|<parameter=|</parameter>|"name"|"arguments"|<｜|```|[a é:,>{}\[\]"']){0,14}"#) {
            prop_assert!(read(&text).is_none_or(|attempt| text.ends_with(attempt.rest)));
        }
    }
}
