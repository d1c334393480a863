//! The manual, checked against the code.

use std::path::Path;

use clap::CommandFactory;
use qi::internal::manual::{PAGES, page};
use regex::Regex;
use serde_json::{Value, json};

use crate::support::World;

fn missing_from(text: &str, names: impl IntoIterator<Item = String>) -> Vec<String> {
    let is_named = |name: &String| {
        Regex::new(&format!(r"{}[^\w-]", regex::escape(name))).unwrap().is_match(text)
    };
    names.into_iter().filter(|name| !is_named(name)).collect()
}

fn flags_and_subcommands(command: &clap::Command, path: &str) -> Vec<String> {
    let flags = command
        .get_arguments()
        .filter(|flag| !flag.is_hide_set())
        .filter_map(|flag| Some(format!("--{}", flag.get_long()?)));
    let below = command
        .get_subcommands()
        .filter(|inner| inner.get_name() != "help")
        .flat_map(|inner| flags_and_subcommands(inner, &format!("{path} {}", inner.get_name())));
    flags.chain([path.to_owned()]).chain(below).collect()
}

fn dotted_keys(shape: &Value) -> Vec<String> {
    let keys = |(key, value): (&String, &Value)| match dotted_keys(value) {
        inner if inner.is_empty() => vec![key.clone()],
        inner => inner.iter().map(|inner| format!("{key}.{inner}")).collect(),
    };
    shape.as_object().into_iter().flatten().flat_map(keys).collect()
}

#[test]
fn every_flag_and_subcommand_is_described_and_no_other() {
    let mut command = qi::internal::Cli::command();
    command.build();
    let names = flags_and_subcommands(&command, "qi");
    let text = ["cli", "bridge"].map(|name| page(name).unwrap()).concat();
    assert_eq!(missing_from(&text, names.clone()), [""; 0]);
    for flag in Regex::new(r"--[a-z][a-z-]+")
        .unwrap()
        .find_iter(page("cli").unwrap())
        .map(|flag| flag.as_str())
    {
        assert!(names.iter().any(|name| name == flag), "there is no {flag}");
    }
}

#[test]
fn every_setting_is_in_the_manual_and_the_schema_with_its_default() {
    let keys = dotted_keys(&qi::internal::settings::shape());
    let text = page("settings").unwrap();
    assert_eq!(missing_from(text, keys.iter().map(|key| format!("| `{key}"))), [""; 0]);
    assert_eq!(text.matches("\n| `").count(), keys.len());
    let schema: Value = include_str!("../spec/settings.schema.json").parse().unwrap();
    let defaults = json!(qi::internal::Settings::default());
    for key in keys {
        let described = key.split('.').fold(&schema, |schema, part| &schema["properties"][part]);
        let default = key.split('.').fold(&defaults, |value, part| &value[part]);
        assert!(described.is_object(), "the schema lacks {key}");
        if default.is_boolean() || default.is_number() || default.is_string() {
            assert_eq!(&described["default"], default, "{key}");
            assert!(
                text.contains(&format!(
                    "| `{key}` | `{}` |",
                    default.to_string().trim_matches('"')
                )),
                "{key}"
            );
        }
    }
}

#[test]
fn every_slash_command_is_described() {
    let help = World::new().run(&["-p", "/help"]).ok().stdout;
    let commands: Vec<_> = Regex::new(r"(?m)^\s*(/[a-z-]+)")
        .unwrap()
        .captures_iter(&help)
        .map(|found| format!("`{}", &found[1]))
        .collect();
    assert!(commands.len() > 25, "{help}");
    assert_eq!(missing_from(page("repl").unwrap(), commands), [""; 0]);
}

#[test]
fn every_page_is_in_the_index_and_every_link_leads_somewhere() {
    let names =
        PAGES.iter().filter(|(name, _)| *name != "index").map(|(name, _)| format!("({name}.md"));
    assert_eq!(missing_from(page("index").unwrap(), names), [""; 0]);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let link = Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let anchor = |heading: &str| {
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(['.', '`', ',', '\''], "")
    };
    for file in PAGES
        .iter()
        .map(|(name, _)| format!("docs/{name}.md"))
        .chain(["README.md".into(), "spec/README.md".into()])
    {
        let file = root.join(file);
        for found in link.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
            let target = if found[1].is_empty() {
                file.clone()
            } else {
                file.parent().unwrap().join(&found[1])
            };
            let has = |wanted: regex::Match<'_>| {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            assert!(
                target.exists() && found.get(2).is_none_or(has),
                "{}: {}",
                file.display(),
                &found[0]
            );
        }
    }
}
