//! What the command line decides for one process.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::Thinking;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `-a` or `-na`, or the answer to the trust question.
    pub trust: Option<bool>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub api_key: Option<String>,
    pub thinking: Option<Thinking>,
    pub session_dir: Option<PathBuf>,
    pub tools: ToolChoice,
    pub add_dirs: Vec<PathBuf>,
    pub skills: Vec<PathBuf>,
    pub system_prompt: Option<String>,
    pub append_system_prompt: Vec<String>,
    pub no_context_files: bool,
    pub extensions: Vec<PathBuf>,
    pub no_extensions: bool,
    /// `--ext name=value`, and `--ext name`.
    pub extension_flags: Vec<(String, Option<String>)>,
    /// An editor's MCP servers by name, each written as in `mcp.json`.
    pub mcp_servers: Map<String, Value>,
    /// Install nothing by itself.
    pub offline: bool,
    /// Flags that are also settings, as the topmost settings layer.
    pub settings: Map<String, Value>,
}

#[derive(Clone, Debug, Default)]
pub struct ToolChoice {
    /// Exactly these, if given.
    pub only: Option<Vec<String>>,
    pub exclude: Vec<String>,
    pub no_builtin: bool,
}
