//! A terminal front end's side of the connection, with its own copy of the session's state.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Inbox, Views};
use crate::base::spawn_named;
use crate::protocol::{
    Change, Command, Connection, Delivery, Envelope, Event, Query, QueryResult, Screen, Snapshot,
    Status, Subscription,
};

pub struct Client {
    pub connection: Connection,
    /// This is the state as of the last event that was taken in.
    pub state: Snapshot,
    seq: u64,
    prompts_sent: u64,
    /// These are the ids of the prompts that have no `Done` yet.
    unfinished: HashSet<u64>,
}

impl Client {
    /// Subscribes, and has the events put in the inbox.
    pub fn connect(connection: Connection, inbox: Arc<Inbox>) -> Self {
        let Subscription { seq, snapshot, events } = connection.subscribe();
        spawn_named("events", move || {
            for envelope in events {
                inbox.post_event(envelope);
            }
        });
        Self { connection, state: snapshot, seq, prompts_sent: 0, unfinished: HashSet::new() }
    }

    /// Brings the state up to date, and returns what the event did to the transcript.
    pub fn take_in(&mut self, envelope: &Envelope) -> Vec<Change> {
        self.seq = envelope.seq;
        if let Event::Done { id: Some(id), .. } | Event::Rejected { id: Some(id), .. } =
            &envelope.event
        {
            self.unfinished.retain(|own| id != own);
        }
        self.state.apply(&envelope.agent, &envelope.event)
    }

    pub fn status(&self) -> &Status {
        &self.state.status
    }

    /// Whether there is work, counting a prompt of which the engine has not said anything yet.
    pub fn is_busy(&self) -> bool {
        self.state.is_busy || !self.unfinished.is_empty()
    }

    pub fn send(&self, command: Command) {
        self.connection.send(command);
    }

    pub fn submit(&mut self, text: String, delivery: Delivery) {
        self.prompts_sent += 1;
        self.unfinished.insert(self.prompts_sent);
        self.send(Command::Prompt {
            id: Some(self.prompts_sent.into()),
            text,
            attachments: Vec::new(),
            delivery,
        });
    }

    /// Tells the engine what is on the screen, for extensions to read.
    pub fn report_screen(&self, screen: Screen) {
        self.send(Command::Screen { seen: self.seq, screen });
    }

    /// The way to extensions' components, if there can be any.
    pub fn views(&self) -> Option<Views> {
        self.status().has_views.then(|| Views(self.connection.clone()))
    }

    /// Ends the engine, and returns its last status.
    pub fn close(&self) -> Status {
        let latest = self.connection.query(Query::Status {});
        self.connection.close();
        if let QueryResult::Status(status) = latest { *status } else { self.status().clone() }
    }
}
