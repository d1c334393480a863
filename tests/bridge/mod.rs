//! Agents as providers, against the scripted one in agent.py.

mod accounts;
mod brands;
mod failures;
mod models;
mod sessions;
mod tools;

use std::ops::Deref;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::support::{World, is_running, wait_for};

const AGENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/bridge/agent.py");

/// The interpreter itself, since what PATH holds may be a shim that needs the user's environment.
static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let asked =
        Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]).output();
    String::from_utf8(asked.unwrap().stdout).unwrap()
});

/// A world whose default provider is `acme`, the scripted agent.
struct Stage(World);

impl Deref for Stage {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Stage {
    fn new(script: Value) -> Self {
        let world = crate::pty::world();
        let root = world.root.to_str().unwrap().to_owned();
        let path = format!("{root}/bin:/usr/bin:/bin");
        let stage = Self(world.with_env("SCRIPT", &root).with_env("PATH", &path));
        stage.link(&*PYTHON, "bin/python3");
        stage.write(stage.root.join("log.jsonl"), "");
        stage.script(script);
        stage.define("acme", json!({"api": "acp", "command": AGENT}));
        stage.settings(json!({"defaultProvider": "acme", "defaultModel": "", "autoTitle": false}));
        stage
    }

    fn playing(turns: Value) -> Self {
        Self::new(json!({"turns": turns}))
    }

    fn with_env(self, name: &str, value: &str) -> Self {
        Self(self.0.with_env(name, value))
    }

    fn link(&self, target: impl AsRef<std::path::Path>, name: &str) {
        let path = self.root.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, path).unwrap();
    }

    fn script(&self, script: Value) {
        self.write(self.root.join("script.json"), script.to_string());
    }

    fn define(&self, name: &str, patch: Value) {
        self.merge(self.agent.join("models.json"), json!({"providers": {name: patch}}));
    }

    fn sign_out(&self) {
        self.write(self.root.join("signed-out"), "");
    }

    fn repl(&self) -> Terminal {
        Terminal::repl(self, &[])
    }

    /// What the agent noted under `kind`, which for a message from qi is its method.
    fn noted(&self, kind: &str) -> Vec<Value> {
        let log = self.read(self.root.join("log.jsonl"));
        log.lines()
            .filter_map(|line| line.parse::<Value>().ok())
            .filter(|entry| entry["kind"] == kind)
            .collect()
    }

    fn column(&self, kind: &str, key: &str) -> Vec<Value> {
        self.noted(kind).iter().map(|entry| entry[key].clone()).collect()
    }

    fn prompts(&self) -> Vec<String> {
        self.column("session/prompt", "prompt").iter().map(words).collect()
    }

    fn results(&self) -> Vec<String> {
        self.column("result", "content").iter().map(words).collect()
    }

    /// For each turn, the number of the process that took it.
    fn processes(&self) -> Vec<usize> {
        let pids = self.column("turn", "pid");
        let mut distinct = Vec::new();
        for pid in &pids {
            if !distinct.contains(&pid) {
                distinct.push(pid);
            }
        }
        pids.iter().map(|pid| distinct.iter().position(|known| *known == pid).unwrap()).collect()
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        for pid in self.column("start", "pid").iter().chain(&self.column("child", "child")) {
            wait_for("the agent's processes to end", || !is_running(pid.as_str().unwrap()));
        }
    }
}

fn words(blocks: &Value) -> String {
    blocks.as_array().unwrap().iter().filter_map(|block| block["text"].as_str()).collect()
}

fn say(text: &str) -> Value {
    json!({"say": text})
}

fn bash(command: &str) -> Value {
    json!({"call": ["bash", {"command": command}]})
}
