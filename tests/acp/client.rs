//! The editor's side of the connection.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Output, Running, World, assert_contains, wait_for};

pub struct Client {
    pub running: Running,
    requests: u64,
    /// How many of qi's messages have been dealt with.
    seen: usize,
}

/// A response, and what qi sent between the one before it and this one.
#[derive(Debug)]
pub struct Turn {
    pub response: Value,
    pub before: Vec<Value>,
}

impl Client {
    pub fn start(world: &World, flags: &[&str]) -> Self {
        let running = Running::new(
            world.command(&[&["--mode", "acp"], flags].concat()).stdin(Stdio::piped()),
        );
        let mut client = Self { running, requests: 0, seen: 0 };
        client.call("initialize", json!({"protocolVersion": 1})).result();
        client
    }

    /// A client with one session in the project.
    pub fn with_session(world: &World, flags: &[&str]) -> (Self, String) {
        let mut client = Self::start(world, flags);
        let session = client.open(&world.work);
        (client, session)
    }

    #[track_caller]
    pub fn open(&mut self, cwd: &Path) -> String {
        let opened = self.call("session/new", json!({"cwd": cwd, "mcpServers": []})).result();
        opened["sessionId"].as_str().unwrap().into()
    }

    pub fn write(&mut self, line: impl AsRef<[u8]>) {
        self.running
            .child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&[line.as_ref(), b"\n"].concat())
            .unwrap();
    }

    pub fn send(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params})
                .to_string(),
        );
        json!(self.requests)
    }

    /// Every whole line so far. Each must be a message.
    pub fn messages(&self) -> Vec<Value> {
        let stdout = self.running.stdout();
        let lines = stdout.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let messages: Vec<Value> = lines.map(|line| line.parse().expect(line)).collect();
        assert!(messages.iter().all(|message| message["jsonrpc"] == "2.0"), "{stdout}");
        messages
    }

    #[track_caller]
    fn position(&self, from: usize, what: &str, is_it: impl Fn(&Value) -> bool) -> usize {
        let find = || self.messages().iter().skip(from).position(&is_it);
        wait_for(what, || find().is_some());
        from + find().unwrap()
    }

    #[track_caller]
    pub fn wait(&mut self, id: &Value) -> Turn {
        let from = if id.is_null() { self.seen } else { 0 };
        let at = self.position(from, "a response", |message| {
            message.get("id") == Some(id) && message["method"].is_null()
        });
        let messages = self.messages();
        let from = self.seen.min(at);
        self.seen = self.seen.max(at + 1);
        Turn { response: messages[at].clone(), before: messages[from..at].to_vec() }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Turn {
        let id = self.send(method, params);
        self.wait(&id)
    }

    pub fn begin(&mut self, session: &str, text: &str) -> Value {
        self.send(
            "session/prompt",
            json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]}),
        )
    }

    #[track_caller]
    pub fn prompt(&mut self, session: &str, text: &str) -> Turn {
        let id = self.begin(session, text);
        self.wait(&id)
    }

    pub fn cancel(&mut self, session: &str) {
        self.write(
            json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": session}})
                .to_string(),
        );
    }

    #[track_caller]
    pub fn wait_for_text(&self, text: &str) {
        wait_for(text, || self.running.stdout().contains(text));
    }

    /// The permission request of this index, once it has come.
    #[track_caller]
    pub fn question(&self, index: usize) -> Value {
        let find = || {
            self.messages()
                .into_iter()
                .filter(|m| m["method"] == "session/request_permission")
                .nth(index)
        };
        wait_for("a permission request", || find().is_some());
        find().unwrap()
    }

    pub fn choose(&mut self, question: &Value, option: &str) {
        let result = json!({"outcome": {"outcome": "selected", "optionId": option}});
        self.write(json!({"jsonrpc": "2.0", "id": question["id"], "result": result}).to_string());
    }

    /// Closes stdin, and waits for qi to leave.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        self.running.child.stdin.take();
        self.running.finish().ok()
    }
}

impl Turn {
    #[track_caller]
    pub fn result(&self) -> Value {
        self.response.get("result").unwrap_or_else(|| panic!("{self:#?}")).clone()
    }

    #[track_caller]
    pub fn stops(self, reason: &str) -> Self {
        assert_eq!(self.result()["stopReason"], reason, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn fails(self, code: i64, words: &str) {
        assert_eq!(self.response["error"]["code"], code, "{self:#?}");
        assert_contains(self.response["error"]["message"].as_str().unwrap(), words);
    }

    pub fn updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self.before.iter().map(|message| &message["params"]["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
    }

    pub fn answer(&self) -> String {
        self.text("agent_message_chunk")
    }
}
