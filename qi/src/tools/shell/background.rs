//! Commands that are left running while the model goes on.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::sync::oneshot;

use super::{Invocation, Shell, Started, UPDATE_EVERY};
use crate::base::{files, runtime, text};
use crate::config::secrets::Filter;
use crate::message::Outcome;
use crate::tools::capture::Log;

/// A command that cannot start at all has failed within this time.
const STARTING: Duration = Duration::from_millis(100);

impl Shell {
    /// Starts a command and leaves it running until its timeout, if it has one, or until qi ends.
    pub fn run_in_background(&self, invocation: &Invocation<'_>) -> Result<Outcome> {
        let log =
            Log::create(&self.output_folder).context("cannot create a log for the command")?;
        let path = log.path.clone();
        let started = self.start(invocation)?;
        let group = started.group;
        let handle = group.id();
        if let Some(timeout) = invocation.timeout {
            runtime::handle().spawn(async move {
                tokio::time::sleep(timeout).await;
                group.kill();
            });
        }
        let (sender, mut failure) = oneshot::channel();
        let filter = Filter::new(self.secrets.clone());
        let news = self.news.clone();
        let note = format!("The background command {handle} has failed");
        let log_name = path.display().to_string();
        runtime::handle().spawn(async move {
            let Some(status) =
                follow(started, filter, log).await.filter(|status| !status.success())
            else {
                return;
            };
            // A command that the model has stopped with a signal is no news to it.
            if sender.send(status).is_err() && status.code().is_some() {
                news.lock().push(format!("[{note} ({status}). Log: {log_name}]"));
            }
        });
        let early = runtime::wait(invocation.abort, async {
            tokio::time::timeout(STARTING, &mut failure).await
        });
        failure.close();
        match early.and_then(|waited| waited.ok()?.ok()).or_else(|| failure.try_recv().ok()) {
            Some(status) => Ok(failed_at_once(status, &path, invocation.limit)),
            None => Ok(running(handle, path)),
        }
    }
}

/// Copies a command's output to its log, and returns how the command ended.
async fn follow(mut started: Started, mut filter: Filter, mut log: Log) -> Option<ExitStatus> {
    let mut buffer = vec![0; 16 << 10];
    let mut has_paused = true;
    loop {
        tokio::select! {
            read = started.pipe.read(&mut buffer) => {
                let Ok(length @ 1..) = read else { break };
                log.push(&filter.push(&buffer[..length]));
                has_paused = false;
            }
            () = tokio::time::sleep(UPDATE_EVERY), if !has_paused => {
                log.push(&filter.pause());
                has_paused = true;
            }
        }
    }
    log.push(&filter.finish());
    let status = started.child.wait().await.ok()?;
    log.push(format!("[The command ended: {status}]\n").as_bytes());
    started.group.forget_if_empty();
    Some(status)
}

fn failed_at_once(status: ExitStatus, log: &std::path::Path, limit: usize) -> Outcome {
    let output = files::read_bytes(log, files::INPUT_LIMIT).unwrap_or_default();
    let output = text::shorten(&text::decode(&output), limit).into_owned();
    Outcome { failed: true, exit_code: status.code(), ..Outcome::ok(output) }
}

fn running(handle: u32, log: PathBuf) -> Outcome {
    let stop = if cfg!(windows) {
        format!("taskkill /F /T /PID {handle}")
    } else {
        format!("kill -- -{handle}")
    };
    let text = format!(
        "Started in the background with handle {handle}.\nLog: {}\nTo stop it, run: {stop}",
        log.display()
    );
    Outcome {
        details: json!({"handle": handle, "log": log.to_string_lossy()}),
        ..Outcome::ok(text)
    }
}
