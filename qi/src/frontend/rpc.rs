//! `--mode rpc`: the engine's protocol as JSON lines on stdio. spec/protocol.md is its contract.

use std::io::{self, BufReader, BufWriter, Read, Write};

use crate::base::rpc::read_line;
use crate::base::{Abort, runtime, spawn_named};
use crate::protocol::{Agent, Command, Connection, Envelope, Event, Halt, Stop, Subscription};

/// How the commands went, which decides the exit code.
#[derive(Default)]
pub struct Summary {
    /// The first failure of a command, or else how the last one ended.
    pub stop: Stop,
    pub was_any_rejected: bool,
    /// This is why the engine could not start.
    pub failure: Option<Halt>,
}

/// Serves one client until its input has ended and the work is done, or until `closing` fires.
pub fn serve(
    connection: &Connection,
    input: Box<dyn Read + Send>,
    output: impl Write,
    closing: &Abort,
) -> io::Result<Summary> {
    let Subscription { seq, snapshot, mut events } = connection.subscribe();
    close_when(connection.clone(), closing.clone());
    let reader = connection.clone();
    spawn_named("rpc input", move || {
        send_lines(&reader, input);
        finish_work(&reader);
        reader.close();
    });

    let mut output = BufWriter::with_capacity(64 << 10, output);
    let mut summary = Summary::default();
    let mut next = Some(Envelope {
        seq,
        agent: Agent::main(),
        item: None,
        event: Event::Snapshot(Box::new(snapshot)),
    });
    while let Some(envelope) = next {
        serde_json::to_writer(&mut output, &envelope)?;
        output.write_all(b"\n")?;
        if events.is_empty() {
            output.flush()?;
        }
        match envelope.event {
            Event::Done { stop, .. } if matches!(summary.stop, Stop::Done | Stop::Aborted) => {
                summary.stop = stop
            }
            Event::Rejected { .. } => summary.was_any_rejected = true,
            Event::Quit { failure } => {
                summary.failure = failure;
                connection.close();
            }
            _ => {}
        }
        next = events.next();
    }
    output.flush()?;
    Ok(summary)
}

fn close_when(connection: Connection, closing: Abort) {
    spawn_named("rpc closing", move || {
        runtime::block_on(closing.cancelled());
        connection.close();
    });
}

fn send_lines(connection: &Connection, input: impl Read) {
    let mut input = BufReader::with_capacity(64 << 10, input);
    let mut line = Vec::new();
    // One byte more than the limit lets the engine see that a line is too long.
    while read_line(&mut input, Command::SIZE_LIMIT + 1, &mut line) {
        let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if !json.trim_ascii().is_empty() {
            connection.send_json(json);
        }
    }
}

/// Waits until the engine is idle. Nobody is left to answer a question, so each is cancelled.
fn finish_work(connection: &Connection) {
    let cancel = |question| connection.send(Command::Answer { question, answer: None });
    let Subscription { snapshot, events, .. } = connection.subscribe();
    for open in &snapshot.questions {
        cancel(open.id);
    }
    if !snapshot.is_busy {
        return;
    }
    for envelope in events {
        match envelope.event {
            Event::Ask(open) => cancel(open.id),
            Event::Idle => return,
            _ => {}
        }
    }
}
