//! A home folder, a project and a provider that belong to one test.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Provider, wait_for};

pub struct World {
    pub provider: Provider,
    /// Holds `home/`, `work/` and `tmp/`.
    pub root: PathBuf,
    pub work: PathBuf,
    /// `home/.qi/agent`.
    pub agent: PathBuf,
    /// All that qi's environment holds.
    pub env: Vec<(String, String)>,
    _folder: tempfile::TempDir,
}

impl World {
    /// The default model is `mock/m`, at the scripted provider, over Chat Completions. Retries do
    /// not wait.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let [home, work, tmp] = ["home", "work", "tmp"].map(|name| root.join(name));
        for folder in &[&work, &tmp] {
            std::fs::create_dir(folder).unwrap();
        }
        let env = [
            ("HOME", home.to_str().unwrap()),
            ("TMPDIR", tmp.to_str().unwrap()),
            ("PATH", "/usr/bin:/bin"),
        ];
        let env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec();
        let world = Self {
            provider: Provider::start(),
            agent: home.join(".qi/agent"),
            work,
            env,
            root,
            _folder: folder,
        };
        world.settings(
            json!({"defaultProvider": "mock", "defaultModel": "m", "retry": {"baseDelayMs": 1}}),
        );
        world.mock(
            json!({"baseUrl": format!("{}/v1", world.provider.origin), "apiKey": "none", "models": [{"id": "m"}]}),
        );
        world
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.retain(|(known, _)| known != name);
        self.env.push((name.into(), value.into()));
        self
    }

    /// Lays these over the user's settings.
    pub fn settings(&self, patch: Value) {
        self.merge(self.agent.join("settings.json"), patch);
    }

    /// Lays these over the provider `mock` in the user's models.json.
    pub fn mock(&self, patch: Value) {
        self.merge(self.agent.join("models.json"), json!({"providers": {"mock": patch}}));
    }

    pub fn merge(&self, path: impl AsRef<Path>, patch: Value) {
        let mut json = std::fs::read_to_string(self.work.join(&path))
            .map_or(json!({}), |text| text.parse().unwrap());
        qi::internal::document::merge(&mut json, patch);
        self.write(path, json.to_string());
    }

    /// Writes a file, relative to the project unless the path is absolute.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.work.join(path)).unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.command_for(env!("CARGO_BIN_EXE_qi"), args)
    }

    pub fn command_for(&self, program: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(self.env.iter().cloned()).current_dir(&self.work);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::new(&mut self.command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).finish()
    }

    #[track_caller]
    pub fn run_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Output {
        let mut running = Running::new(self.command(args).stdin(Stdio::piped()));
        // qi may refuse the input before it has all been written.
        let _ = running.child.stdin.take().unwrap().write_all(input.as_ref());
        running.finish()
    }

    pub fn session_files(&self) -> Vec<PathBuf> {
        qi::internal::files::children(&self.agent.join("sessions"))
    }

    /// The lines of the only session.
    #[track_caller]
    pub fn session(&self) -> Vec<Value> {
        let files = self.session_files();
        assert_eq!(files.len(), 1, "expected one session");
        self.read(&files[0]).lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Replaces what differs from run to run, for a snapshot.
    pub fn redact(&self, text: &str) -> String {
        let text = text
            .replace(self.root.to_str().unwrap(), "[root]")
            .replace(&self.provider.origin, "[provider]");
        let rules = [
            (r"\d{8}T\d{6}_[0-9a-f]{12}", "[time]_[id]"),
            (r"\b[0-9a-f]{12}\b", "[id]"),
            // Which caches and temporary folders there are depends on the machine.
            (r#""writable":\[("[^"]*",?)*\]"#, r#""writable":["…"]"#),
            (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "[time]"),
            (r#""(duration_ms|delay_ms)":\d+"#, r#""$1":0"#),
        ];
        rules.iter().fold(text, |text, (pattern, with)| {
            regex::Regex::new(pattern).unwrap().replace_all(&text, *with).into_owned()
        })
    }
}

/// A process whose output is being collected. It is killed if dropped.
pub struct Running {
    pub child: Child,
    collected: [Arc<Mutex<Vec<u8>>>; 2],
    readers: Vec<JoinHandle<()>>,
}

impl Running {
    pub fn new(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let collected: [Arc<Mutex<Vec<u8>>>; 2] = Default::default();
        let pipes = [
            child.stdout.take().map(|pipe| Box::new(pipe) as Box<dyn Read + Send>),
            child.stderr.take().map(|pipe| Box::new(pipe) as _),
        ];
        let readers = pipes.into_iter().zip(collected.clone()).filter_map(|(pipe, bytes)| {
            let mut pipe = pipe?;
            let mut buffer = vec![0; 1 << 16];
            Some(std::thread::spawn(move || {
                while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                    bytes.lock().extend(&buffer[..length]);
                }
            }))
        });
        Self { readers: readers.collect(), child, collected }
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.collected[0].lock()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.collected[1].lock()).into_owned()
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        wait_for("the process to end", || self.child.try_wait().unwrap().is_some());
        wait_for("its output to end", || self.readers.iter().all(JoinHandle::is_finished));
        let status = self.child.wait().unwrap();
        let output = Output {
            code: status.code().or(status.signal().map(|signal| -signal)).unwrap(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        };
        assert!(!output.stderr.contains("panicked at"), "{output:#?}");
        output
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[derive(Debug)]
pub struct Output {
    /// The exit code, or minus the signal that killed it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    /// The lines of `--mode json`.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| line.parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn events_of(&self, kind: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["kind"] == kind).collect()
    }
}
