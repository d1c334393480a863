//! The command line.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{ArgAction, CommandFactory, FromArgMatches, Parser, ValueEnum};
use serde_json::{Map, Value, json};

use super::guards::Guards;
pub use super::subcommands::*;
use crate::config::{Options, Thinking, ToolChoice};
use crate::session::{SessionChoice, Source};

/// Flags of one dash and several letters, which clap would read as several flags.
const SHORTHANDS: &[(&str, &str)] = &[
    ("-nt", "--no-tools"),
    ("-xt", "--exclude-tools"),
    ("-nbt", "--no-builtin-tools"),
    ("-na", "--no-approve"),
    ("-ne", "--no-extensions"),
    ("-ns", "--no-skills"),
    ("-nc", "--no-context-files"),
];

/// A coding agent for the terminal. `qi docs` opens the manual.
#[derive(Debug, Parser)]
#[command(name = "qi", version, disable_version_flag = true, disable_help_subcommand = true)]
#[command(args_conflicts_with_subcommands = true, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Subcommand>,
    /// The message. An argument `@path` attaches that file
    pub message: Vec<String>,
    /// Run once, and write only the answer to stdout
    #[arg(short, long)]
    pub print: bool,
    /// What stdout carries
    #[arg(long, ignore_case = true)]
    pub mode: Option<OutputMode>,
    /// Start qi-tui, fullscreen or inline
    #[arg(long, value_name = "MODE", value_parser = ["fullscreen", "regular"], ignore_case = true)]
    pub tui_mode: Option<String>,
    /// Do not read standard input
    #[arg(long)]
    pub no_stdin: bool,
    /// Show progress on stderr
    #[arg(long)]
    pub verbose: bool,
    /// Trust this project for this run
    #[arg(short, long, global = true, conflicts_with = "no_approve")]
    approve: bool,
    /// Do not trust this project [short: -na]
    #[arg(long, global = true)]
    no_approve: bool,
    /// Install no extension's dependencies; qi then contacts nothing but the model
    #[arg(long)]
    offline: bool,
    #[arg(long, hide = true)]
    not_a_subcommand: bool,
    /// Print the version
    #[arg(short, long, short_alias = 'V', action = ArgAction::Version)]
    version: (),

    /// `provider/id`, or a unique part of a name; `:level` may follow
    #[arg(long, help_heading = "Model")]
    model: Option<String>,
    /// Look for the model at this provider; alone, take its first model
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    provider: Option<String>,
    /// The key for this run only
    #[arg(long, value_name = "KEY", help_heading = "Model")]
    api_key: Option<String>,
    /// off, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL", help_heading = "Model")]
    thinking: Option<Thinking>,
    /// The models to cycle through
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Model")]
    models: Vec<String>,
    /// List the models and exit
    #[arg(long, value_name = "SEARCH", num_args = 0..=1, default_missing_value = "", help_heading = "Model")]
    pub list_models: Option<String>,

    /// Go on with the newest session of this directory
    #[arg(short = 'c', long = "continue", group = "source", help_heading = "Session")]
    latest: bool,
    /// Pick a session to go on with
    #[arg(short, long, group = "source", help_heading = "Session")]
    resume: bool,
    /// Go on with this session
    #[arg(long, value_name = "PATH|ID", group = "source", help_heading = "Session")]
    pub session: Option<String>,
    /// Go on with the session of exactly this id, creating it if need be
    #[arg(
        long,
        value_name = "ID",
        group = "source",
        conflicts_with = "no_session",
        help_heading = "Session"
    )]
    session_id: Option<String>,
    /// Go on in a copy of this session
    #[arg(long, value_name = "PATH|ID", group = "source", help_heading = "Session")]
    fork: Option<String>,
    /// Where sessions are kept
    #[arg(long, value_name = "DIR", global = true, help_heading = "Session")]
    session_dir: Option<PathBuf>,
    /// Save nothing
    #[arg(long, help_heading = "Session")]
    no_session: bool,
    /// Name the session
    #[arg(short, long, allow_hyphen_values = true, help_heading = "Session")]
    name: Option<String>,
    /// Write a session as .jsonl, .md or .html and exit
    #[arg(long, value_name = "FILE", help_heading = "Session")]
    pub export: Option<PathBuf>,

    /// Offer exactly these tools
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', help_heading = "Tools")]
    #[arg(conflicts_with_all = ["no_tools", "no_builtin_tools"])]
    tools: Option<Vec<String>>,
    /// Withhold these tools [short: -xt]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Tools")]
    exclude_tools: Vec<String>,
    /// Offer no tools [short: -nt]
    #[arg(long, help_heading = "Tools")]
    no_tools: bool,
    /// Offer only extensions' tools [short: -nbt]
    #[arg(long, help_heading = "Tools")]
    no_builtin_tools: bool,
    /// Let the file tools use this folder too
    #[arg(long, value_name = "DIR", help_heading = "Tools")]
    add_dir: Vec<PathBuf>,

    #[command(flatten)]
    pub guards: Guards,

    /// Replace qi's own system prompt
    #[arg(long, value_name = "TEXT|FILE", allow_hyphen_values = true, help_heading = "Context")]
    system_prompt: Option<String>,
    /// Add to the end of the system prompt
    #[arg(long, value_name = "TEXT|FILE", allow_hyphen_values = true, help_heading = "Context")]
    append_system_prompt: Vec<String>,
    /// Leave out AGENTS.md and CLAUDE.md [short: -nc]
    #[arg(long, help_heading = "Context")]
    no_context_files: bool,
    /// Load this skill
    #[arg(long, value_name = "PATH", help_heading = "Context")]
    skill: Vec<PathBuf>,
    /// Look for no skills but those of --skill [short: -ns]
    #[arg(long, help_heading = "Context")]
    no_skills: bool,
    /// Act as this role
    #[arg(long, value_name = "NAME", help_heading = "Context")]
    agent: Option<String>,
    /// Load the extension in this folder
    #[arg(short, long, value_name = "DIR", help_heading = "Context")]
    extension: Vec<PathBuf>,
    /// Set an extension's flag
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Context")]
    ext: Vec<String>,
    /// Look for no extensions but those of -e [short: -ne]
    #[arg(long, global = true, help_heading = "Context")]
    no_extensions: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum OutputMode {
    /// The answer
    Text,
    /// One event a line
    Json,
    /// The Agent Client Protocol, for editors
    Acp,
    /// qi's own protocol: commands in and events out, one a line
    Rpc,
}

impl Cli {
    /// Parses the process's arguments. The error may also be a request for help or the version.
    pub fn from_env() -> Result<Self, clap::Error> {
        Self::from_words(std::env::args_os().collect())
    }

    /// The first word is the program's name.
    pub fn from_words(mut words: Vec<OsString>) -> Result<Self, clap::Error> {
        let command = Self::command();
        let takes_value = |word: &OsString| {
            let mut flags = command
                .get_arguments()
                .filter(|flag| flag.get_action().takes_values() && flag.get_id() != "list_models");
            flags.any(|flag| {
                flag.get_long().is_some_and(|long| *word == *format!("--{long}"))
                    || flag.get_short().is_some_and(|short| *word == *format!("-{short}"))
            })
        };
        for at in 1..words.iter().position(|word| word == "--").unwrap_or(words.len()) {
            let (flag, value) = words[at]
                .to_str()
                .map_or(("", ""), |word| word.split_at(word.find('=').unwrap_or(word.len())));
            if let Some((_, long)) = SHORTHANDS.iter().find(|(short, _)| *short == flag)
                && !takes_value(&words[at - 1])
            {
                words[at] = format!("{long}{value}").into();
            }
        }
        // No flag has a space in its name, so a word such as `- fix this` is the message. clap
        // takes it as that only after `--`, to which the other words of the message have to move
        // too.
        let is_dashed_text = |word: &OsString| {
            let word = word.to_string_lossy();
            word.starts_with('-')
                && word.split('=').next().is_some_and(|name| name.contains(char::is_whitespace))
        };
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        let has_subcommand = words.get(1).and_then(|word| word.to_str()).is_some_and(is_subcommand);
        if !has_subcommand && words[1..end].iter().any(is_dashed_text) {
            let mut given = std::mem::take(&mut words).into_iter();
            words.extend(given.next());
            let mut message = Vec::new();
            while let Some(word) = given.next().filter(|word| word != "--") {
                if takes_value(&word)
                    && let Some(value) = given.next()
                {
                    words.push([word, value].join("=".as_ref()));
                } else if is_dashed_text(&word) || !word.as_encoded_bytes().starts_with(b"-") {
                    message.push(word);
                } else {
                    words.push(word);
                }
            }
            words.extend(["--".into()].into_iter().chain(message).chain(given));
        }
        // In `qi -a sync`, the word after flags that every subcommand takes is the subcommand, and
        // no message.
        let mut after = 1;
        while let Some(word) = words.get(after).and_then(|word| word.to_str()) {
            after += match word {
                "--session-dir" => 2,
                "-a" | "--approve" | "--no-approve" | "--no-extensions" => 1,
                _ if word.starts_with("--session-dir=") => 1,
                _ => break,
            };
        }
        if words.get(after).and_then(|word| word.to_str()).is_some_and(is_subcommand) {
            words[1..=after].rotate_right(1);
        }
        Self::from_arg_matches_mut(&mut command.try_get_matches_from(words)?)
    }

    /// With no terminal, qi is headless.
    pub fn is_interactive(&self) -> bool {
        let wants_text = !self.print && self.mode.is_none_or(|mode| mode == OutputMode::Text);
        wants_text && std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
    }

    pub fn options(&self) -> Options {
        let names = |list: &Vec<String>| {
            list.iter()
                .flat_map(|item| item.split_whitespace())
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let settings = [
            ("tuiMode", self.tui_mode.as_ref().map(|mode| json!(mode))),
            ("skillsEnabled", self.no_skills.then_some(json!(false))),
            ("enabledModels", (!self.models.is_empty()).then(|| json!(names(&self.models)))),
        ];
        Options {
            trust: (self.approve || self.no_approve).then_some(self.approve),
            provider: self.provider.clone(),
            model: self.model.clone(),
            api_key: self.api_key.clone(),
            thinking: self.thinking,
            session_dir: self.session_dir.clone(),
            tools: ToolChoice {
                only: if self.no_tools { Some(Vec::new()) } else { self.tools.as_ref().map(names) },
                exclude: names(&self.exclude_tools),
                no_builtin: self.no_builtin_tools,
            },
            add_dirs: self.add_dir.clone(),
            skills: self.skill.clone(),
            system_prompt: self.system_prompt.clone(),
            append_system_prompt: self.append_system_prompt.clone(),
            no_context_files: self.no_context_files,
            extensions: self.extension.clone(),
            no_extensions: self.no_extensions,
            extension_flags: self
                .ext
                .iter()
                .map(|pair| {
                    pair.split_once('=').map_or((pair.clone(), None), |(name, value)| {
                        (name.into(), Some(value.into()))
                    })
                })
                .chain(
                    self.agent
                        .clone()
                        .map(|name| (crate::backend::extensions::roles::FLAG.into(), Some(name))),
                )
                .collect(),
            mcp_servers: Map::new(),
            offline: self.offline,
            settings: settings
                .into_iter()
                .filter_map(|(key, value)| Some((key.to_owned(), value?)))
                .chain(self.guards.settings())
                .collect::<Map<_, Value>>(),
        }
    }

    pub fn session_choice(&self, interactive: bool) -> Result<SessionChoice> {
        ensure!(
            interactive || !self.resume,
            "--resume needs a terminal; use -c, or --session with an id from `qi sessions list`"
        );
        let sources = [
            self.latest.then_some(Source::Latest),
            self.resume.then_some(Source::Ask),
            self.session.clone().map(Source::Named),
            self.session_id.clone().map(Source::Id),
            self.fork.clone().map(Source::Fork),
        ];
        Ok(SessionChoice {
            source: sources.into_iter().flatten().next().unwrap_or_default(),
            name: self.name.clone(),
            unsaved: self.no_session,
        })
    }
}
