//! The tool calls of one reply. Every call gets a result, in the order in which the calls were
//! made.

use std::time::Instant;

use super::Host;
use crate::message::{Message, Outcome, ToolCall, ToolResult, failure};
use crate::protocol::{Event, Halt};

const AT_ONCE: usize = 16;

/// With a `refusal`, no call runs and each gets that result.
pub fn run(
    host: &impl Host,
    mut calls: Vec<ToolCall>,
    refusal: Option<Outcome>,
) -> Result<(), Halt> {
    let together =
        |a: &ToolCall, b: &ToolCall| host.is_parallel(&a.name) && host.is_parallel(&b.name);
    for batch in calls.chunk_by_mut(together).flat_map(|adjacent| adjacent.chunks_mut(AT_ONCE)) {
        let mut verdicts = Vec::new();
        for call in batch.iter_mut() {
            let stopped =
                refusal.clone().or_else(|| host.abort().is_cancelled().then(Outcome::interrupted));
            verdicts.push(stopped.or_else(|| host.admit(call)));
            host.emit(Event::ToolStart(call.clone()));
        }
        let jobs = batch.iter().zip(verdicts);
        if jobs.len() == 1 {
            for (call, verdict) in jobs {
                report(host, execute(host, call, verdict))?;
            }
            continue;
        }
        std::thread::scope(|scope| {
            let running: Vec<_> = jobs
                .map(|(call, verdict)| (call, scope.spawn(|| execute(host, call, verdict))))
                .collect();
            for (call, thread) in running {
                let crashed =
                    |_| ToolResult::new(call, Outcome::error(failure::TOOL, "the tool crashed"));
                report(host, thread.join().unwrap_or_else(crashed))?;
            }
            Ok::<_, Halt>(())
        })?;
    }
    Ok(())
}

fn execute(host: &impl Host, call: &ToolCall, verdict: Option<Outcome>) -> ToolResult {
    let started = Instant::now();
    let outcome = verdict.unwrap_or_else(|| {
        if host.abort().is_cancelled() { Outcome::interrupted() } else { host.execute(call) }
    });
    ToolResult {
        duration_ms: started.elapsed().as_millis() as u64,
        ..ToolResult::new(call, outcome)
    }
}

fn report(host: &impl Host, mut result: ToolResult) -> Result<(), Halt> {
    host.review(&mut result);
    host.record(Message::Tool(result.clone()))?;
    host.emit(Event::ToolEnd(result));
    Ok(())
}
