//! The parts of the engine's state that front ends follow: the status, the queue, the activity and
//! the transcript.

use super::{Engine, Setup};
use crate::config::{Model, Scope, Thinking};
use crate::protocol::{Event, ModelInfo, Preferences, Status};

impl Engine {
    pub fn status(&self) -> Status {
        let setup = self.setup();
        let mut status = Status {
            preferences: setup.preferences.get_or_init(|| self.preferences(&setup)).clone(),
            tool_labels: self.surface.labels(),
            shortcuts: self.surface.shortcut_keys(),
            has_views: self.surface.views().is_some(),
            ..Status::default()
        };
        let mut conversation = self.conversation();
        status.usage = conversation.usage();
        status.context_tokens = conversation.context_tokens();
        let session = &conversation.session;
        status.session = session.id().to_owned();
        status.name = session.name().map(str::to_owned);
        status.is_saved = session.file().is_some();
        status.is_temporary = session.path().is_none();
        if let Some(model) = &conversation.model {
            status.model = Some(describe(model));
            status.thinking = model.level(conversation.thinking).map(|level| level.to_string());
        }
        status
    }

    fn preferences(&self, setup: &Setup) -> Preferences {
        let config = &setup.config;
        let settings = &config.settings;
        let mut theme_paths = vec![config.paths.agent.join("themes")];
        theme_paths.extend(
            config
                .paths
                .file(Scope::Project, "themes")
                .filter(|folder| config.project_may_use(folder)),
        );
        theme_paths.extend(self.setup.extra_paths().themes);
        Preferences {
            revision: setup.revision,
            theme: settings.theme.clone(),
            theme_paths,
            tui_mode: settings.tui_mode.clone(),
            double_escape_action: settings.double_escape_action.clone(),
            hide_thinking_block: settings.hide_thinking_block,
            quiet_startup: settings.quiet_startup,
            editor_padding_x: settings.editor_padding_x,
            output_pad: settings.output_pad,
            autocomplete_max_visible: settings.autocomplete_max_visible,
            screen_reader: settings.screen_reader,
            escape_timeout_ms: settings.escape_timeout_ms,
        }
    }

    /// Tells the front ends of the status, if it has changed.
    pub fn publish_status(&self) {
        self.output.publish_state(|| Event::Status(Box::new(self.status())));
    }

    pub(super) fn publish_queue(&self) {
        self.output.publish_state(|| Event::Queue(self.work.queue()));
    }

    pub(super) fn publish_activity(&self) {
        self.output.publish_state(|| if self.work.is_busy() { Event::Busy } else { Event::Idle });
    }

    /// Tells the front ends that another session or branch is active.
    pub(super) fn publish_session(&self) {
        self.publish_status();
        let mut failure = None;
        self.output.publish_state(|| {
            let transcript = self.conversation().session.transcript();
            Event::SessionChanged(transcript.unwrap_or_else(|error| {
                failure = Some(format!("{error:#}"));
                Default::default()
            }))
        });
        if let Some(message) = failure {
            self.emit(Event::Error { message, stop: None });
        }
    }
}

fn describe(model: &Model) -> ModelInfo {
    let levels =
        if model.thinking_levels.is_empty() { Thinking::ALL } else { &model.thinking_levels };
    ModelInfo {
        name: model.name(),
        id: model.id.clone(),
        context_window: model.context_window,
        thinking_levels: levels.iter().map(Thinking::to_string).collect(),
    }
}
