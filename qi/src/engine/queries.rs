//! The answers to front ends' queries.

use super::Engine;
use super::ui::Views;
use crate::protocol::{CommandInfo, Offer, Query, QueryResult, Reach};

impl Engine {
    pub(super) fn query(&self, query: Query) -> QueryResult {
        match query {
            Query::Snapshot {} => QueryResult::Snapshot(Box::new(self.output.subscribe().snapshot)),
            Query::Status {} => QueryResult::Status(Box::new(self.status())),
            Query::Offer {} => QueryResult::Offer(self.offer()),
            Query::Complete { before, reach: Reach::Folder } => {
                QueryResult::Completions(self.complete_in_folder(&before))
            }
            Query::Complete { before, reach: Reach::Tree } => {
                QueryResult::Completions(self.complete_in_tree(&before))
            }
            Query::Mask { text } => QueryResult::Text(self.secrets.hide(&text).into_owned()),
            Query::Draw { view, columns } => {
                self.ask_views(|views| views.draw(view, columns).map(QueryResult::Pieces))
            }
            Query::Press { view, key, text } => self
                .ask_views(|views| views.press(view, &key, text.as_deref()).map(QueryResult::Key)),
            Query::SetText { view, text } => {
                self.ask_views(|views| views.set_text(view, &text).then_some(QueryResult::Taken))
            }
            Query::Dismiss { view } => self.ask_views(|views| {
                views.dismiss(view);
                Some(QueryResult::Taken)
            }),
            Query::Render { kind, name, subject, columns } => self.ask_views(|views| {
                views.render(kind, &name, subject, columns).map(QueryResult::Rendering)
            }),
            Query::Transform { markdown } => {
                self.ask_views(|views| views.transform(&markdown).map(QueryResult::Text))
            }
            Query::Intercept { key, text } => self.ask_views(|views| {
                views.intercept(&key, text.as_deref()).then_some(QueryResult::Taken)
            }),
        }
    }

    fn ask_views(&self, ask: impl FnOnce(&dyn Views) -> Option<QueryResult>) -> QueryResult {
        self.surface.views().and_then(ask).unwrap_or(QueryResult::Nothing)
    }

    fn offer(&self) -> Offer {
        let config = self.config();
        let commands = self.slash_commands().into_iter().map(|command| CommandInfo {
            is_built_in: command.is_built_in(),
            name: command.name,
            usage: command.usage,
            description: command.description,
        });
        let mut models = config.scoped_models();
        if models.is_empty() {
            models = config.usable_models();
        }
        let current = self.conversation().model.clone();
        Offer {
            commands: commands.collect(),
            models: models.iter().map(|model| model.name()).collect(),
            missing_key: current
                .and_then(|model| config.check_key(&model).err())
                .map(|error| format!("{error:#}")),
        }
    }
}
