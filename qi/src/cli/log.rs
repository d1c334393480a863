//! `QI_LOG`: a log of requests, retries, tools, hooks and timings, with secrets masked.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use tracing_subscriber::EnvFilter;

use crate::base::{files, text};
use crate::config::{Environment, Paths, Secrets};

pub enum Destination {
    Stderr,
    /// A terminal front end has the screen, so its log goes to a file in qi's folder.
    File,
}

/// The subscriber writes each line in one piece, so no secret is cut in two.
struct Masking(Option<File>);

impl Write for &Masking {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let masked = Secrets::hide_for_all(&String::from_utf8_lossy(line));
        let shown = text::printable(&masked);
        match self.0.as_ref() {
            Some(mut file) => file.write_all(shown.as_bytes())?,
            None => io::stderr().write_all(shown.as_bytes())?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start(env: &Environment, destination: Destination) -> Result<()> {
    let Some(filter) = env.get("QI_LOG") else { return Ok(()) };
    let filter = EnvFilter::try_new(filter)
        .context("QI_LOG is not a filter such as `debug` or `qi=debug,rmcp=trace`")?;
    let file = match destination {
        Destination::Stderr => None,
        Destination::File => {
            let folder = Paths::resolve(env)?.agent;
            files::create_private_dir(&folder)?;
            let path = folder.join("qi.log");
            let file = files::private().append(true).create(true).open(&path);
            Some(file.with_context(|| format!("cannot write the log {}", path.display()))?)
        }
    };
    let subscriber = tracing_subscriber::fmt().with_env_filter(filter).with_thread_names(true);
    // A subcommand that hands over to another has started the log already.
    let _ = subscriber.with_writer(Arc::new(Masking(file))).try_init();
    Ok(())
}
