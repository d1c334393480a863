//! `-p` and `--mode json`: one input, and no one to ask.

use std::io::{self, BufWriter, Write};

use parking_lot::Mutex;

use super::json;
use super::output::{Stdout, complain, print, stdout};
use super::progress::Progress;
use crate::base::Abort;
use crate::protocol::{Agent, Event, Level, Report, Sink, Stop};

pub struct Headless {
    /// The event stream, in JSON mode.
    stream: Option<Mutex<BufWriter<Stdout>>>,
    progress: Option<Progress>,
    /// This is fired when stdout can no longer be written.
    closing: Abort,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Whether the last thing on the stream is an `agent_end`.
    ended: bool,
    /// What commands had to show, which stands in for an answer.
    output: Vec<String>,
    failure: Option<io::Error>,
}

impl Headless {
    pub fn new(json: bool, verbose: bool, closing: Abort) -> Self {
        let stream = json.then(|| Mutex::new(BufWriter::with_capacity(64 << 10, stdout())));
        Self { stream, progress: verbose.then(Progress::new), closing, state: Mutex::default() }
    }

    fn tell(&self, line: &str) {
        match &self.progress {
            Some(progress) => progress.line(line),
            None => complain(line),
        }
    }

    fn write(&self, action: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) {
        if let Some(Err(error)) = self.stream.as_ref().map(|stream| action(&mut stream.lock())) {
            self.state.lock().failure.get_or_insert(error);
            self.closing.cancel();
        }
    }

    /// Prints the answer, or closes a stream that no run has closed.
    pub fn finish(&self, mut report: Report) -> io::Result<()> {
        let (ended, output) = {
            let state = self.state.lock();
            (state.ended, state.output.join("\n"))
        };
        if report.session.is_none() {
            report.text = output;
        }
        if self.stream.is_some() && !ended {
            self.write(|stream| {
                json::write(stream, &Agent::main(), &Event::AgentEnd(Box::new(report)))
                    .and_then(|()| stream.flush())
            });
        } else if self.stream.is_none()
            && matches!(report.stop, Stop::Done | Stop::Length)
            && !report.text.is_empty()
        {
            print(&report.text)?;
        }
        self.state.lock().failure.take().map_or(Ok(()), Err)
    }
}

impl Sink for Headless {
    fn event(&self, agent: &Agent, event: Event) {
        if matches!(event, Event::TextDelta { .. } | Event::ThinkingDelta { .. }) {
            return self.write(|stream| json::write(stream, agent, &event));
        }
        self.write(|stream| json::write(stream, agent, &event).and_then(|()| stream.flush()));
        if let Some(progress) = &self.progress {
            progress.event(agent, &event);
        }
        match event {
            Event::AgentEnd(_) if agent.is_main() => self.state.lock().ended = true,
            // Whoever stopped the run knows why.
            Event::Error { stop: Some(Stop::Aborted), .. } => {}
            Event::Error { message, stop } if agent.is_main() => {
                self.state.lock().ended &= stop.is_none();
                self.tell(&format!("qi: {message}"));
            }
            Event::Notice { level: Level::Error, text } => self.tell(&format!("qi: error: {text}")),
            Event::Notice { level: Level::Warning, text } => {
                self.tell(&format!("qi: warning: {text}"))
            }
            Event::Notice { level: Level::Info, text } => self.tell(&format!("qi: {text}")),
            Event::Retry(_) | Event::Fallback { .. } | Event::Departure { .. } => {
                self.tell(&format!("qi: {}", event.remark().unwrap_or_default()))
            }
            Event::Output { text } => self.state.lock().output.push(text),
            Event::Diff { diff, .. } => {
                let mut patch = diff.to_string();
                // Printing adds the last line's end again.
                patch.pop();
                self.state.lock().output.push(patch);
            }
            _ => {}
        }
    }

    fn flush(&self) {
        self.write(Write::flush);
    }
}
