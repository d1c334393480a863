//! Slash commands, each written once for every front end.

mod choosing;
mod complete;
mod files;
mod info;
mod login;
mod permissions;
mod resume;
mod session;
mod settings;
mod share;
mod shell;
mod tree;
mod undo;

use std::sync::Arc;

use anyhow::{Result, bail};
use parking_lot::{Mutex, RwLock};

pub use self::resume::age;
use super::{Engine, Job};
use crate::base::text::{did_you_mean, is_one_slip_from};
use crate::protocol::{Choice, Event, KeyHelp};

type Handler<T> = Arc<dyn Fn(&Job, &str) -> Result<T> + Send + Sync>;
pub type Completer = Arc<dyn Fn(&Engine, &str) -> Vec<Choice> + Send + Sync>;

#[derive(Clone)]
pub enum Effect {
    /// Does something at once, even during a run.
    Command(Handler<()>),
    /// Makes a message for the model.
    Prompt(Handler<String>),
}

#[derive(Clone)]
pub struct Slash {
    pub name: String,
    /// How its arguments are written.
    pub usage: String,
    pub description: String,
    /// `builtin`, `skill`, `prompt`, or the extension's name.
    pub source: String,
    pub effect: Effect,
    pub complete: Option<Completer>,
}

impl Slash {
    pub fn is_built_in(&self) -> bool {
        self.source == "builtin"
    }

    pub fn new(name: &str, description: &str, source: &str, effect: Effect) -> Self {
        Self {
            name: name.into(),
            usage: String::new(),
            description: description.into(),
            source: source.into(),
            effect,
            complete: None,
        }
    }
}

struct BuiltIn(&'static str, &'static str, &'static str, fn(&Job, &str) -> Result<()>);

const BUILT_IN: &[BuiltIn] = &[
    BuiltIn("help", "", "List the commands", info::help),
    BuiltIn("model", "[name|next|previous]", "Choose the model", choosing::model),
    BuiltIn("scoped-models", "", "Choose the models to cycle through", choosing::scoped_models),
    BuiltIn("thinking", "[level|next]", "Choose how hard the model thinks", choosing::thinking),
    BuiltIn("settings", "", "Change your preferences", settings::settings),
    BuiltIn(
        "permissions",
        "",
        "Show the rules, the sandbox and the hooks",
        permissions::permissions,
    ),
    BuiltIn("login", "[provider]", "Store a provider's key", login::login),
    BuiltIn("logout", "[provider]", "Remove a stored key", login::logout),
    BuiltIn("new", "", "Start a new session", session::new),
    BuiltIn("resume", "[id]", "Go back to an earlier session", resume::resume),
    BuiltIn("name", "<name>", "Name this session", session::name),
    BuiltIn("session", "", "Show this session's facts and cost", info::session),
    BuiltIn("context", "", "Show what fills the window", info::context),
    BuiltIn("tree", "", "Go on from any point of this session", tree::tree),
    BuiltIn(
        "fork",
        "[number|id]",
        "Start a session from before one of your messages",
        session::fork,
    ),
    BuiltIn("clone", "[name]", "Copy this branch to a new session", session::clone),
    BuiltIn("compact", "[focus]", "Summarise the older conversation", session::compact),
    BuiltIn("undo", "", "Take back the last prompt and what it changed", undo::undo),
    BuiltIn("redo", "", "Bring back what was undone", undo::redo),
    BuiltIn("diff", "[last]", "Show what this session has changed", undo::diff),
    BuiltIn("export", "[file]", "Save the session as .jsonl, .md or .html", session::export),
    BuiltIn("import", "<file>", "Go on from an exported .jsonl", session::import),
    BuiltIn("copy", "", "Copy the last answer", session::copy),
    BuiltIn("share", "", "Upload the session as a secret gist", share::share),
    BuiltIn("hotkeys", "", "List the keys", info::hotkeys),
    BuiltIn("reload", "", "Read settings, skills and context files again", settings::reload),
    BuiltIn(
        "trust",
        "[yes|no|forget]",
        "Remember whether this project is trusted",
        settings::trust,
    ),
    BuiltIn("changelog", "", "Show what is new", info::changelog),
    BuiltIn("quit", "", "Leave", |job, _| {
        job.engine.emit(Event::Quit { failure: None });
        Ok(())
    }),
];

/// Without these a user could be locked in, so no extension replaces them.
const RESERVED: &[&str] = &["quit", "hotkeys"];

#[derive(Default)]
pub struct Registry {
    added: RwLock<Vec<Slash>>,
    /// `/hotkeys` lists these keys of the front end.
    keys: RwLock<Vec<KeyHelp>>,
    file_index: Mutex<files::FileIndex>,
}

impl Registry {
    pub(super) fn set_keys(&self, keys: Vec<KeyHelp>) {
        *self.keys.write() = keys;
    }

    pub fn register(&self, command: Slash) {
        self.added.write().push(command);
    }

    /// Adds one of qi's own optional commands, unless an extension has taken its name.
    pub fn offer(&self, command: Slash) {
        if self.added.read().iter().all(|known| known.name != command.name) {
            self.register(command);
        }
    }

    pub fn remove_from(&self, source: &str) {
        self.added.write().retain(|command| command.source != source);
    }

    /// Extensions' commands. Those that share a name are all kept, as `name:1` and `name:2`.
    pub fn added(&self) -> Vec<Slash> {
        let added = self.added.read();
        let numbered = added.iter().enumerate().map(|(at, command)| {
            let namesakes =
                |among: &[Slash]| among.iter().filter(|other| other.name == command.name).count();
            match namesakes(&added) > 1 || RESERVED.contains(&command.name.as_str()) {
                true => Slash {
                    name: format!("{}:{}", command.name, namesakes(&added[..=at])),
                    ..command.clone()
                },
                false => command.clone(),
            }
        });
        numbered.collect()
    }
}

type Deferred<T> = Box<dyn FnOnce(&Job) -> Result<T> + Send>;

/// What a line of input turns out to be.
pub(super) enum Resolved {
    Plain,
    Command(Deferred<()>),
    Prompt(Deferred<String>),
}

impl Engine {
    /// Every command. Where names clash, an extension's wins over a built-in one, and that over a
    /// template.
    pub fn slash_commands(&self) -> Vec<Slash> {
        let setup = self.setup();
        let added = self.commands.added();
        let built_in = BUILT_IN
            .iter()
            .filter(|BuiltIn(name, ..)| added.iter().all(|command| command.name != *name));
        let built_in = built_in.map(|BuiltIn(name, usage, description, run)| Slash {
            usage: (*usage).into(),
            complete: complete::arguments_of(name),
            ..Slash::new(name, description, "builtin", Effect::Command(Arc::new(run)))
        });
        let mut commands: Vec<_> = built_in.collect();
        commands.extend(added);
        for template in setup.resources.templates.iter().cloned() {
            if commands.iter().all(|command| command.name != template.name) {
                let name = template.name.clone();
                let description = template.description.clone();
                let expand =
                    Effect::Prompt(Arc::new(move |_, arguments| Ok(template.expand(arguments))));
                commands.push(Slash::new(&name, &description, "prompt", expand));
            }
        }
        if setup.config.settings.enable_skill_commands {
            for skill in setup.resources.skills.iter().cloned() {
                let name = format!("skill:{}", skill.name);
                let description = crate::base::text::one_line(&skill.description, 100);
                commands.push(Slash::new(
                    &name,
                    &description,
                    "skill",
                    Effect::Prompt(Arc::new(move |_, arguments| skill.invoke(arguments))),
                ));
            }
        }
        commands
    }

    /// Whether a text is a command that runs at once, and no message.
    pub fn is_command(&self, text: &str) -> bool {
        matches!(self.resolve(text), Resolved::Command(_))
    }

    pub(super) fn resolve(&self, text: &str) -> Resolved {
        let text = text.trim();
        if self.capabilities.has_keyboard
            && let Some(line) = text.strip_prefix('!').map(str::to_owned)
        {
            return Resolved::Command(Box::new(move |job| shell::run(job, &line)));
        }
        let Some(rest) = text.strip_prefix('/') else { return Resolved::Plain };
        let (name, arguments) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        let name = if name == "exit" { "quit" } else { name }.to_owned();
        let arguments = arguments.trim().to_owned();
        let commands = self.slash_commands();
        let exact = commands.iter().find(|command| command.name == name);
        match exact
            .or_else(|| commands.iter().find(|command| command.name.eq_ignore_ascii_case(&name)))
            .map(|command| command.effect.clone())
        {
            Some(Effect::Command(run)) => {
                Resolved::Command(Box::new(move |job| run(job, &arguments)))
            }
            Some(Effect::Prompt(expand)) => {
                Resolved::Prompt(Box::new(move |job| expand(job, &arguments)))
            }
            // A message may well begin with a path.
            None if name.contains(['/', '.'])
                || (!name.is_empty() && std::path::Path::new("/").join(&name).exists()) =>
            {
                Resolved::Plain
            }
            // A script's message may begin with any word, but one slip from a command is no
            // accident.
            None if !self.capabilities.has_keyboard
                && !name.starts_with("skill:")
                && !commands.iter().any(|command| is_one_slip_from(&name, &command.name)) =>
            {
                Resolved::Plain
            }
            None => {
                let names: Vec<_> =
                    commands.iter().map(|command| format!("/{}", command.name)).collect();
                let hint = did_you_mean(&format!("/{name}"), names.iter().map(String::as_str));
                let advice = match self.capabilities.has_keyboard {
                    true => "/help lists them",
                    false => "/help lists them. To send it as a message, put a word before it",
                };
                Resolved::Command(Box::new(move |_| {
                    bail!("there is no command /{name}.{hint} {advice}")
                }))
            }
        }
    }
}

impl Job {
    /// Ends the run under way, for a command that changes the session. Returns a job to go on with.
    fn after_stopping(&self) -> Job {
        if self.engine.is_running() {
            self.engine.abort();
            self.engine.wait_until_idle(&self.engine.job().abort, None);
        }
        self.engine.job()
    }

    /// Says `text` if the change went through, or else that an extension stopped it.
    fn report(&self, done: bool, text: &str) {
        self.engine.inform(if done { text } else { "Cancelled by an extension." });
    }
}

/// Lines of two columns, the first padded to one width.
pub fn table<A: AsRef<str>, B: AsRef<str>>(rows: impl IntoIterator<Item = (A, B)>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = rows
        .iter()
        .map(|(left, _)| left.as_ref().chars().count())
        .filter(|width| *width <= 32)
        .max()
        .unwrap_or(0);
    let lines = rows.iter().map(|(left, right)| {
        format!("{:width$}  {}", left.as_ref(), right.as_ref()).trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
