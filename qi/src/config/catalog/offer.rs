//! What an agent last said of its models, saved because starting one takes seconds.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Agent;
use crate::base::{files, stable_hash};
use crate::config::{Model, Thinking};

/// Stands for whichever model the agent starts with.
pub const DEFAULT_MODEL: &str = "default";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Offer {
    pub standing: Availability,
    /// The agent's default comes first. They are remembered even while `standing` hides them.
    pub models: Vec<Offered>,
    /// Ids that the agent advertises but will not select.
    pub refused: Vec<String>,
    pub sees_images: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Availability {
    #[default]
    Unread,
    Ready,
    /// The latest attempt to read the models failed.
    Stale,
    SignedOut,
    /// The region does not serve this network.
    Unavailable,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Offered {
    pub id: String,
    pub name: Option<String>,
    pub efforts: Vec<Thinking>,
    /// The window that it runs with unless told otherwise.
    pub window: Option<u64>,
    /// The windows to choose from.
    pub tiers: Vec<u64>,
}

impl Agent {
    /// Where qi keeps what belongs to this provider alone.
    pub fn folder(&self, agent_folder: &Path) -> PathBuf {
        let is_plain =
            self.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let name = if is_plain {
            self.name.clone()
        } else {
            format!("{:016x}", stable_hash(self.name.as_bytes()))
        };
        agent_folder.join("bridge").join(name)
    }
}

impl Offer {
    /// A missing or damaged file counts as never read, since the agent can be asked again.
    pub fn load(agent: &Agent, agent_folder: &Path) -> Self {
        let saved = files::read_text(&agent.folder(agent_folder).join("offer.json"));
        saved.ok().and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
    }

    /// Changes the saved offer under a lock.
    pub fn update(
        agent: &Agent,
        agent_folder: &Path,
        change: impl FnOnce(&mut Self),
    ) -> std::io::Result<()> {
        let folder = agent.folder(agent_folder);
        files::create_private_dir(&folder)?;
        let _lock = files::lock_dir(&folder);
        let old = Self::load(agent, agent_folder);
        let mut new = old.clone();
        change(&mut new);
        if new == old {
            return Ok(());
        }
        files::replace(
            &folder.join("offer.json"),
            &serde_json::to_vec_pretty(&new)?,
            files::Access::OwnerOnly,
        )
    }

    pub fn is_usable(&self) -> bool {
        matches!(self.standing, Availability::Ready | Availability::Stale)
    }

    pub fn get(&self, id: &str) -> Option<&Offered> {
        self.models.iter().find(|model| model.id == id)
    }

    /// The models for lists and pickers.
    pub fn listed(&self, agent: &Agent) -> Vec<Arc<Model>> {
        let shown = self
            .models
            .iter()
            .filter(|model| self.is_usable() && !agent.hidden_models.contains(&model.id));
        shown.map(|model| Arc::new(self.model(agent, model))).collect()
    }

    pub fn model(&self, agent: &Agent, offered: &Offered) -> Model {
        let usual = Model::default();
        let chosen = agent
            .context_windows
            .get(&offered.id)
            .copied()
            .filter(|window| offered.tiers.contains(window));
        Model {
            id: offered.id.clone(),
            label: offered.name.clone(),
            provider: agent.name.clone(),
            bridged: true,
            // A program on this machine, which takes no key from qi.
            base_url: "acp://localhost".into(),
            context_window: chosen
                .or(offered.window)
                .filter(|window| *window > 0)
                .unwrap_or(usual.context_window),
            reasoning: !offered.efforts.is_empty(),
            thinking_levels: offered.efforts.clone(),
            input: ["text"]
                .into_iter()
                .chain(self.sees_images.then_some("image"))
                .map(String::from)
                .collect(),
            ..usual
        }
    }
}
