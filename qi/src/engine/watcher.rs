//! Turning a request's progress into events and hooks.

use super::Run;
use super::hooks::{self, MessageDelta, Speech};
use crate::agent::Host;
use crate::protocol::{Event, Retry};
use crate::provider::{Body, Delta, Headers, Observer};

pub(super) struct Watcher<'a> {
    pub run: &'a Run,
    /// The words of a side request are not the agent's, and are not shown.
    pub is_side_request: bool,
    /// The reply so far is kept only while a hook wants it.
    pub so_far: String,
}

impl Observer for Watcher<'_> {
    fn outgoing(&mut self, body: &mut Body, headers: &mut Headers) {
        let engine = self.run.engine();
        let abort = self.run.abort();
        if let Some(hook) =
            engine.hook(abort, || hooks::BeforeProviderRequest { payload: body.parse() })
        {
            *body = hook.payload.to_string().into_bytes().into();
        }
        if let Some(hook) = engine.hook(abort, || hooks::BeforeProviderHeaders {
            headers: headers.iter().cloned().collect(),
        }) {
            *headers = hook.headers.into_iter().collect();
        }
    }

    fn response(&mut self, status: u16, headers: &ureq::http::HeaderMap) {
        tracing::debug!(status, "response");
        self.run.engine().hook(self.run.abort(), || {
            let headers = headers
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_str().unwrap_or_default().into()));
            hooks::AfterProviderResponse { status, headers: headers.collect() }
        });
    }

    fn is_lost_cause(&self, opening: &str) -> bool {
        !self.is_side_request && self.run.keeps_overlooking_its_tools(opening)
    }

    fn delta(&mut self, delta: Delta<'_>) {
        if self.is_side_request {
            return;
        }
        self.run.emit(match delta {
            Delta::Text(piece) => Event::TextDelta { text: piece.into() },
            Delta::Thinking(piece) => Event::ThinkingDelta { text: piece.into() },
        });
        self.run.hook(|| {
            let delta = match delta {
                Delta::Text(piece) => MessageDelta { text: piece.into(), reasoning: String::new() },
                Delta::Thinking(piece) => {
                    MessageDelta { text: String::new(), reasoning: piece.into() }
                }
            };
            self.so_far.push_str(&delta.text);
            hooks::MessageUpdate { message: Speech::new("assistant", &self.so_far), delta }
        });
    }

    fn idle(&mut self) {
        self.run.engine().output.flush();
    }

    fn retry(&mut self, retry: Retry) {
        self.so_far.clear();
        if !self.is_side_request || self.run.engine().is_running() {
            self.run.emit(Event::Retry(retry));
        }
    }

    fn departure(&mut self, line: Option<usize>, how: String) -> bool {
        self.run.report_departure(line, how)
    }
}
