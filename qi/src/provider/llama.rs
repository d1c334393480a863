//! A `llama-server` of qi's own, for `--model llama/<file or repository>`.

use std::io::{Read, Seek};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Access;
use super::http::Http;
use crate::base::process::{self, Group};
use crate::base::{Abort, new_id, runtime, text};
use crate::config::Config;

const POLL: Duration = Duration::from_millis(100);
const REPORT_EVERY: Duration = Duration::from_secs(5);

/// Stops the server when dropped.
pub struct Server {
    pub id: String,
    pub access: Access,
    /// The window that it serves, which may be less than the model was trained for.
    pub context_window: Option<u64>,
    group: Group,
}

impl Server {
    /// Starts the server and waits until the model is loaded, which may include a download.
    pub fn start(
        config: &Config,
        id: &str,
        http: &Http,
        abort: &Abort,
        progress: &dyn Fn(String),
    ) -> Result<Self> {
        let program = config
            .env
            .which("llama-server")
            .context("`llama-server` is not on PATH; install llama.cpp")?;
        let file = config.paths.expand(id, &config.paths.cwd);
        let mut command = Command::new(program);
        if file.is_file() {
            command.arg("-m").arg(&file);
        } else {
            let is_repository = id.split('/').count() == 2 && !id.starts_with(['.', '/', '~', '-']);
            ensure!(
                is_repository && !id.ends_with(".gguf"),
                "there is no model file {}",
                file.display()
            );
            command.args(["-hf", id]);
        }
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        // Other users of the machine can reach loopback, and can read arguments but not the
        // environment.
        let key = new_id() + &new_id();
        let mut log = tempfile::NamedTempFile::new()?;
        command
            .args(["--host", "127.0.0.1", "--jinja", "--port", &port.to_string()])
            .env("LLAMA_API_KEY", &key);
        let writer = std::fs::OpenOptions::new().append(true).open(log.path())?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let (mut child, group) = process::spawn(command).context("cannot start llama-server")?;
        let root = format!("http://127.0.0.1:{port}");
        let headers = vec![("authorization".to_owned(), format!("Bearer {key}"))];
        let access = Access { base_url: format!("{root}/v1"), key: Some(key), ..Access::default() };
        let mut server = Self { id: id.to_owned(), access, context_window: None, group };

        progress(format!("starting llama-server for {id}"));
        let mut last_lines = |count: usize| {
            let mut bytes = Vec::new();
            let _ = log.rewind().and_then(|()| log.read_to_end(&mut bytes));
            let all = text::decode(&bytes).into_owned();
            let lines = all.rsplit(['\n', '\r']).filter(|line| !line.trim().is_empty()).take(count);
            lines
                .map(|line| text::one_line(line, 160))
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
                .collect::<Vec<_>>()
                .join("\n")
        };
        let mut reported = Instant::now();
        while !http
            .send(&format!("{root}/health"), &headers, None, abort)
            .is_ok_and(|reply| reply.status == 200)
        {
            if let Some(status) = child.try_wait()? {
                bail!("llama-server stopped ({status}):\n{}", last_lines(8));
            }
            ensure!(runtime::sleep(abort, POLL), "stopped while llama-server was loading");
            if reported.elapsed() >= REPORT_EVERY {
                progress(format!("llama-server: {}", last_lines(1)));
                reported = Instant::now();
            }
        }
        let properties = http
            .send(&format!("{root}/props"), &headers, None, abort)
            .and_then(|mut reply| reply.text());
        let properties: Value =
            properties.ok().and_then(|json| json.parse().ok()).unwrap_or_default();
        server.context_window = properties["default_generation_settings"]["n_ctx"]
            .as_u64()
            .filter(|tokens| *tokens > 0);
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.group.kill();
    }
}
