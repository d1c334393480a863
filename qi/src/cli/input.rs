//! The first message: piped input, then `@files`, then the words.

use std::io::{self, IsTerminal, Read};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::Notify;

use super::args::Cli;
use crate::base::{Abort, files, runtime, text};
use crate::config::Paths;
use crate::engine::Input;
use crate::event::Halt;
use crate::frontend::output::complain;

const PATIENCE: Duration = Duration::from_secs(3);

/// `None` if there is no message at all.
pub fn gather(cli: &Cli, paths: &Paths, abort: &Abort) -> Result<Option<Input>> {
    let mut input = Input::default();
    if !cli.no_stdin && !io::stdin().is_terminal() {
        let piped = read_stdin(abort)?;
        let piped = text::decode(&piped);
        ensure!(!piped.contains('\0'), "standard input is not text; to send a picture, name it as @file");
        input.attached.add_text(piped.trim_end_matches(['\r', '\n']).to_owned())?;
    }
    let mut words = Vec::new();
    for word in &cli.message {
        let file =
            word.strip_prefix('@').filter(|name| !name.is_empty()).map(|name| (name, paths.expand(name, &paths.cwd)));
        // A quoted sentence may begin with an @ and name no file.
        match file.filter(|(name, path)| !name.contains(char::is_whitespace) || path.exists()) {
            Some((name, path)) => input.attached.add_file(name, &path)?,
            None => words.push(word.as_str()),
        }
    }
    input.text = words.join(" ");
    Ok((!input.text.trim().is_empty() || !input.attached.is_empty()).then_some(input))
}

/// Waits for the end, however slow the producer, but does not wait in silence.
fn read_stdin(abort: &Abort) -> Result<Vec<u8>> {
    if !can_block() {
        return files::read_limited(io::stdin(), files::INPUT_LIMIT).context("cannot read standard input");
    }
    let (sender, mut receiver) = tokio::sync::oneshot::channel();
    let heard = Arc::new(Notify::new());
    let stdin = Overheard(heard.clone());
    std::thread::spawn(move || sender.send(files::read_limited(stdin, files::INPUT_LIMIT)));
    let all = runtime::wait(abort, async {
        loop {
            tokio::select! {
                all = &mut receiver => return all,
                () = heard.notified() => {}
                () = tokio::time::sleep(PATIENCE) => break,
            }
        }
        complain("qi: waiting for standard input to end; pass --no-stdin to skip it");
        receiver.await
    });
    all.ok_or_else(Halt::aborted)??.context("cannot read standard input")
}

/// False for a file and for /dev/null, which need no thread to watch them.
fn can_block() -> bool {
    #[cfg(unix)]
    return rustix::fs::seek(io::stdin(), rustix::fs::SeekFrom::Current(0)).is_err();
    #[cfg(not(unix))]
    true
}

/// Standard input, with a signal for each piece that arrives.
struct Overheard(Arc<Notify>);

impl Read for Overheard {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        io::stdin().read(buffer).inspect(|_| self.0.notify_one())
    }
}
