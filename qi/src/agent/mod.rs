//! The loop: ask the model, run its tools, repeat. It knows no files, terminal or extensions, only
//! a [`Host`].

mod round;

use crate::base::Abort;
use crate::message::{Assistant, Finish, Message, Outcome, ToolCall, ToolResult, failure};
use crate::protocol::{Event, Halt, Stop};

/// How many replies in a row may be cut in the middle of a call before the run gives up.
const CUT_CALL_LIMIT: u32 = 3;
/// How many replies in a row may hold neither an answer nor a call.
const EMPTY_REPLY_LIMIT: u32 = 3;

/// For each step the loop calls [`request`](Self::request) and [`record`](Self::record); then for
/// each call [`admit`](Self::admit), [`execute`](Self::execute), [`review`](Self::review) and
/// `record`; then [`end_turn`](Self::end_turn). A `Halt` from any of them ends the run. Whatever is
/// announced in an event has been recorded first.
pub trait Host: Sync {
    fn abort(&self) -> &Abort;
    fn emit(&self, event: Event);
    /// A reply that was aborted midway is returned, not an error, so that its words are kept.
    fn request(&self, step: u64) -> Result<Assistant, Halt>;
    fn record(&self, message: Message) -> Result<(), Halt>;
    fn is_parallel(&self, tool: &str) -> bool;
    /// Checks a call and may change its arguments. Returns the result of one that must not run.
    fn admit(&self, call: &mut ToolCall) -> Option<Outcome>;
    /// This is called on several threads at once for parallel tools.
    fn execute(&self, call: &ToolCall) -> Outcome;
    fn review(&self, result: &mut ToolResult);
    /// Returns whether new input was recorded, which the model must then see.
    fn end_turn(&self, step: u64, reply: &Assistant) -> Result<bool, Halt>;
    /// Records a message from qi to the model.
    fn remind(&self, text: &str) -> Result<(), Halt>;
    /// The model thinks it is done. Returns the answer, or records why it is not and returns
    /// `None`.
    fn accept(&self, answer: String) -> Result<Option<String>, Halt>;
}

pub fn run(host: &impl Host) -> Result<String, Halt> {
    let mut step = 0;
    let mut cut_calls = 0;
    let mut empty_replies = 0;
    loop {
        step += 1;
        let reply = host.request(step)?;
        host.record(Message::Assistant(reply.clone()))?;
        host.emit(Event::Reply { step, reply: reply.clone() });

        let calls: Vec<_> = reply.calls().cloned().collect();
        let has_calls = !calls.is_empty();
        let refusal = (reply.finish != Finish::Complete).then(|| {
            Outcome::error(
                failure::ARGUMENTS,
                "not run: your reply was cut before it ended. Do the work in smaller pieces.",
            )
        });
        cut_calls = if refusal.is_some() { cut_calls + 1 } else { 0 };
        let is_empty = !has_calls && reply.text().trim().is_empty();
        empty_replies = if is_empty { empty_replies + 1 } else { 0 };
        round::run(host, calls, refusal)?;
        let steered = host.end_turn(step, &reply)?;
        match reply.finish {
            _ if host.abort().is_cancelled() => return Err(Halt::aborted()),
            Finish::Refused => {
                return Err(Halt::new(
                    Stop::Refused,
                    "the model refused, or its provider's filter stopped it",
                ));
            }
            Finish::Length if !has_calls || cut_calls == CUT_CALL_LIMIT => {
                return Err(Halt::new(
                    Stop::Length,
                    "the reply was cut by the model's output limit (`maxTokens`), so it is not \
                     complete",
                ));
            }
            _ if has_calls || steered => {}
            _ if empty_replies >= EMPTY_REPLY_LIMIT => {
                return Err(Halt::new(
                    Stop::Error,
                    format_args!("the model's reply was empty {empty_replies} times in a row"),
                ));
            }
            _ if is_empty => {
                host.remind("Your reply was empty. Go on with the work, or give your answer.")?
            }
            _ => {
                if let Some(answer) = host.accept(reply.text())? {
                    return Ok(answer);
                }
            }
        }
    }
}
