//! What the model is told besides the conversation, and how a conversation is made shorter.

pub mod attachments;
pub mod cut;
pub mod front_matter;
mod instructions;
pub mod manual;
pub mod prompt;
pub mod skills;
pub mod summary;
pub mod templates;

use std::path::PathBuf;

use anyhow::Result;

pub use self::instructions::ContextFile;
use self::skills::Skill;
use self::templates::Template;
use crate::config::Config;

/// The text that qi finds on disk for a session.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    /// The user's replacement for qi's own system prompt.
    pub base: Option<String>,
    pub appended: Vec<String>,
    pub files: Vec<ContextFile>,
    pub skills: Vec<Skill>,
    pub templates: Vec<Template>,
    pub warnings: Vec<String>,
}

/// Further places to look, named by extensions.
#[derive(Clone, Debug, Default)]
pub struct ExtraPaths {
    pub skills: Vec<PathBuf>,
    pub templates: Vec<PathBuf>,
    pub themes: Vec<PathBuf>,
}

impl Resources {
    /// A file that qi came across and cannot use is a warning. One that the user named is an error.
    pub fn load(config: &Config, extra: &ExtraPaths) -> Result<Self> {
        let mut warnings = Vec::new();
        let appended = config
            .options
            .append_system_prompt
            .iter()
            .map(|value| instructions::text_or_file(config, value));
        Ok(Self {
            base: instructions::base(config, &mut warnings)?,
            appended: appended.collect::<Result<_>>()?,
            files: instructions::context_files(config, &mut warnings),
            skills: skills::discover(config, &extra.skills, &mut warnings)?,
            templates: templates::discover(config, &extra.templates, &mut warnings),
            warnings,
        })
    }
}

const LEADS_OUT: &str = "it leads out of this project, which is not trusted";

fn skipped(path: &std::path::Path, reason: impl std::fmt::Display) -> String {
    format!("skipped {}: {reason:#}", path.display())
}
