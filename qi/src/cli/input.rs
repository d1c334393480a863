//! The first message: piped input, then `@files`, then the words.

use std::io::{self, IsTerminal, Read};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Notify;

use super::args::Cli;
use crate::backend::engine::Input;
use crate::base::{Abort, files, runtime};
use crate::config::Paths;
use crate::frontend::output::complain;
use crate::protocol::Halt;

const PATIENCE: Duration = Duration::from_secs(3);

/// Returns `None` if there is no message at all.
pub fn gather(cli: &Cli, paths: &Paths, abort: &Abort) -> Result<Option<Input>> {
    let mut input = Input::default();
    if !cli.no_stdin && !io::stdin().is_terminal() {
        let piped = read_stdin(abort)?;
        if piped.is_empty() && is_pipe() && refers_to_input(&cli.message) {
            // The command before the pipe may have failed, and the model would work on nothing.
            input
                .attached
                .warnings
                .push("standard input is an empty pipe, so the model gets only the message".into());
        }
        let piped = input.attached.decode("standard input", &piped);
        let piped =
            piped.context("standard input is not text; to send a picture, name it as @file")?;
        input.attached.add_text(piped.trim_end_matches(['\r', '\n']).to_owned())?;
    }
    let mut words = Vec::new();
    for word in &cli.message {
        let file = word
            .strip_prefix('@')
            .filter(|name| !name.is_empty())
            .map(|name| (name, paths.expand(name, &paths.cwd)));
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
        return files::read_limited(io::stdin(), files::INPUT_LIMIT)
            .context("cannot read standard input");
    }
    let (sender, mut receiver) = tokio::sync::oneshot::channel();
    let heard = Arc::new(Notify::new());
    let stdin = NotifyingStdin(heard.clone());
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

/// Many CI runners give every command an empty pipe, so that alone is no sign of a mistake.
fn refers_to_input(message: &[String]) -> bool {
    const WORDS: &[&str] = &[
        "this",
        "these",
        "above",
        "below",
        "following",
        "diff",
        "patch",
        "log",
        "input",
        "piped",
        "commit",
    ];
    let mut words = message.iter().flat_map(|part| part.split(|c: char| !c.is_alphabetic()));
    words.any(|word| WORDS.iter().any(|known| word.eq_ignore_ascii_case(known)))
}

fn is_pipe() -> bool {
    #[cfg(unix)]
    return rustix::fs::fstat(io::stdin())
        .is_ok_and(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode).is_fifo());
    #[cfg(not(unix))]
    false
}

/// A file and /dev/null cannot block, and need no thread to watch them.
fn can_block() -> bool {
    #[cfg(unix)]
    return rustix::fs::seek(io::stdin(), rustix::fs::SeekFrom::Current(0)).is_err();
    #[cfg(not(unix))]
    true
}

/// Standard input, with a signal for each piece that arrives.
struct NotifyingStdin(Arc<Notify>);

impl Read for NotifyingStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        io::stdin().read(buffer).inspect(|_| self.0.notify_one())
    }
}

/// Keeps stdin for the protocol. Whatever else reads descriptor 0, such as an extension, finds it
/// empty.
#[cfg(unix)]
pub fn claim_stdin() -> Result<Box<dyn Read + Send>> {
    let real = std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    Ok(Box::new(std::fs::File::from(real)))
}

#[cfg(not(unix))]
pub fn claim_stdin() -> Result<Box<dyn Read + Send>> {
    Ok(Box::new(std::io::stdin()))
}
