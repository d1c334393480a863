//! The subcommands and their arguments.

use clap::Args;

use crate::config::Api;

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Subcommand {
    /// Set up a provider and the default model
    Init(Box<InitArgs>),
    /// Store, remove and check keys
    Auth {
        #[command(subcommand)]
        command: AuthCommand,
    },
    /// Use another vendor's agent as a model: install it, sign in, list its models
    Bridge {
        #[command(subcommand)]
        command: super::bridge::Command,
    },
    /// Show or change settings
    Config(ConfigArgs),
    /// Check the set-up, and say how to fix each problem
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List, show and delete sessions
    Sessions {
        #[command(subcommand)]
        command: Option<SessionsCommand>,
    },
    /// Install an extension from a folder, wheel, requirement or git URL
    Install {
        source: String,
        /// Declare it in the project's settings
        #[arg(short, long)]
        local: bool,
    },
    /// Remove an installed extension
    #[command(visible_alias = "uninstall")]
    Remove {
        source: String,
        /// Remove it from the project's settings
        #[arg(short, long)]
        local: bool,
        /// Uninstall it even if the other settings file declares it
        #[arg(long)]
        force: bool,
    },
    /// Update installed extensions
    Update(UpdateArgs),
    /// Install whatever is declared and missing
    Sync {
        /// Only list it
        #[arg(long)]
        dry_run: bool,
    },
    /// List extensions
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add, list and remove MCP servers
    Mcp {
        #[command(subcommand)]
        command: super::mcp::Command,
    },
    /// Print a page of the manual
    Docs { page: Option<String> },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Debug, Default, Args)]
pub struct InitArgs {
    /// Ask nothing; needs --provider
    #[arg(short, long)]
    pub yes: bool,
    /// Write to the project's .qi/ instead of your own folder
    #[arg(short, long)]
    pub local: bool,
    /// The provider to add or change
    #[arg(long, value_name = "NAME")]
    pub provider: Option<String>,
    /// The model to add and make the default
    #[arg(long, value_name = "ID")]
    pub model: Option<String>,
    /// Where the provider is
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// openai-completions, openai-responses, anthropic-messages or google-generative-ai
    #[arg(long)]
    pub api: Option<Api>,
    /// A key to store in auth.json
    #[arg(long, value_name = "KEY")]
    pub api_key: Option<String>,
    /// The variable that holds the key
    #[arg(long, value_name = "VARIABLE")]
    pub api_key_env: Option<String>,
    /// The model can think
    #[arg(long, conflicts_with = "no_reasoning")]
    pub reasoning: bool,
    /// The model cannot think
    #[arg(long)]
    pub no_reasoning: bool,
    /// The model's window
    #[arg(long, value_name = "TOKENS")]
    pub context_window: Option<u64>,
    /// The model's longest reply
    #[arg(long, value_name = "TOKENS")]
    pub max_tokens: Option<u64>,
    /// Write these presets out, and make the first the default
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub preset: Vec<String>,
    /// List the presets
    #[arg(long)]
    pub list_presets: bool,
    /// Add the models that these providers list
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub refresh: Vec<String>,
    /// Refresh every provider that has a key
    #[arg(long)]
    pub refresh_all: bool,
}

#[derive(Debug, clap::Subcommand)]
pub enum AuthCommand {
    /// Store a key, typed unseen or read from a pipe, or sign in with a browser
    Login {
        provider: String,
        /// Sign in with a browser, and ask for no key
        #[arg(long)]
        browser: bool,
    },
    /// Remove a stored key
    #[command(alias = "rm")]
    Logout { provider: String },
    /// List the providers that have a stored key
    List,
    /// Print a provider's key
    PrintApiKey(ProviderArgs),
    /// Print a provider's key, for scripts that expect a token
    PrintBearerToken {
        #[command(flatten)]
        whose: ProviderArgs,
        /// Checked for form only: keys do not expire
        #[arg(long, value_name = "DURATION", value_parser = crate::base::text::parse_duration)]
        min_expiry: Option<std::time::Duration>,
    },
    /// Say whether a provider has a key: exit 0 ready, 1 not ready, 2 invalid
    Check {
        #[command(flatten)]
        whose: ProviderArgs,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Print the key too
        #[arg(long)]
        credentials: bool,
    },
}

#[derive(Debug, Args)]
pub struct ProviderArgs {
    /// The provider
    #[arg(long, value_name = "NAME", required_unless_present = "model")]
    pub provider: Option<String>,
    /// A model, to find the provider by
    #[arg(long)]
    pub model: Option<String>,
    #[arg(long, hide = true)]
    no_refresh: bool,
}

#[derive(Debug, Args)]
pub struct UpdateArgs {
    /// One package
    pub source: Option<String>,
    /// The same
    #[arg(long, value_name = "SOURCE")]
    pub extension: Option<String>,
    /// Every declared package
    #[arg(long)]
    pub extensions: bool,
    /// The same, and say how to update qi
    #[arg(long)]
    pub all: bool,
    /// Say how to update qi
    #[arg(long = "self")]
    pub own: bool,
    /// Say how to update the lists of models
    #[arg(long)]
    pub models: bool,
    /// Install again even if nothing is newer
    #[arg(long)]
    pub force: bool,
}

pub fn is_subcommand(word: &str) -> bool {
    <Subcommand as clap::Subcommand>::has_subcommand(word) || word == "uninstall"
}

#[derive(Debug, Args)]
pub struct ConfigArgs {
    /// Turn an extension or skill on
    #[arg(long, value_name = "NAME")]
    pub enable: Vec<String>,
    /// Turn an extension or skill off
    #[arg(long, value_name = "NAME")]
    pub disable: Vec<String>,
    /// Change the project's settings instead of your own
    #[arg(short, long)]
    pub local: bool,
    /// Print one setting; dots reach inside objects
    #[arg(long, value_name = "KEY")]
    pub get: Option<String>,
    /// Change a setting; the value is JSON, or else a string
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Remove a setting
    #[arg(long, value_name = "KEY")]
    pub unset: Vec<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, clap::Subcommand)]
pub enum SessionsCommand {
    /// List this directory's sessions, newest first
    List {
        /// Only those whose name or conversation holds this text
        search: Option<String>,
        /// Those of every directory
        #[arg(long)]
        all: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a session's active branch as Markdown
    Show {
        #[arg(value_name = "PATH|ID")]
        session: String,
        /// Print JSON, with every entry
        #[arg(long)]
        json: bool,
    },
    /// Delete sessions
    Rm {
        #[arg(value_name = "PATH|ID", required = true)]
        sessions: Vec<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}
