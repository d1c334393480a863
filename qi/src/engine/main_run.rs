//! What outlasts each main run: its conversation, who it acts as, and its latest system prompt.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::{Mutex, MutexGuard};

use super::{Conversation, Engine, Persona, Run};
use crate::protocol::{Agent, Event};
use crate::session::Entry;

pub(super) struct MainRun {
    /// Whether the hooks have been told that a session has begun.
    pub has_announced_session: std::sync::atomic::AtomicBool,
    pub conversation: Arc<Mutex<Conversation>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<Run>,
    persona: Persona,
    system_prompt: Option<Arc<str>>,
    /// This is the session that a title was last asked for.
    titled: Option<String>,
}

impl MainRun {
    pub fn new(cwd: &Path) -> Self {
        Self {
            has_announced_session: false.into(),
            conversation: Arc::new(Mutex::new(Conversation::empty(cwd))),
            state: Mutex::default(),
        }
    }

    pub fn agent(&self) -> Agent {
        match &self.state.lock().persona.name {
            Some(name) => Agent { name: name.as_str().into(), ..Agent::main() },
            None => Agent::main(),
        }
    }

    pub fn persona(&self) -> Persona {
        self.state.lock().persona.clone()
    }

    pub fn set_current(&self, run: Option<Run>) {
        self.state.lock().current = run;
    }

    pub fn set_system_prompt(&self, prompt: Arc<str>) {
        self.state.lock().system_prompt = Some(prompt);
    }

    /// Notes that a title is asked for, and returns whether it is the first time for this session.
    pub fn begin_title(&self, session: &str) -> bool {
        self.state.lock().titled.replace(session.to_owned()).as_deref() != Some(session)
    }
}

impl Engine {
    /// Locks the main conversation. Hold it only briefly, and emit nothing meanwhile.
    pub fn conversation(&self) -> MutexGuard<'_, Conversation> {
        self.main.conversation.lock()
    }

    pub fn session_id(&self) -> String {
        self.conversation().session.id().to_owned()
    }

    /// The main run, while it is under way.
    pub fn current_run(&self) -> Option<Run> {
        self.main.state.lock().current.clone()
    }

    /// Makes the main run act as someone else.
    pub fn set_persona(&self, persona: Persona) {
        self.main.state.lock().persona = persona;
    }

    /// The system prompt of the latest run, or else the one that a run would get now.
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub fn system_prompt(&self) -> Arc<str> {
        let latest = self.main.state.lock().system_prompt.clone();
        latest.unwrap_or_else(|| Run::main(&self.job()).build_system().into())
    }

    /// Adds an extension's own entry to the session.
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub fn append_custom(&self, entry: Entry) -> Result<()> {
        let entry = {
            let mut conversation = self.conversation();
            conversation.append(entry).and_then(|node| conversation.session.json(node))?
        };
        self.emit(Event::CustomEntry {
            kind: entry["custom_type"].as_str().unwrap_or_default().into(),
            entry,
        });
        Ok(())
    }
}
