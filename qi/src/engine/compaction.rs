//! When a conversation is compacted, and the one way in which that is done.

use super::moments::Moment;
use super::{Job, Run, hooks};
use crate::agent::Host;
use crate::config::Model;
use crate::context::cut::{self, Budget};
use crate::context::summary::{self, Summarizer};
use crate::message::Usage;
use crate::protocol::{Event, Halt, Stop};
use crate::session::{Entry, Item, Summary};

impl Job {
    /// Returns false if there was nothing to compact.
    pub fn compact(&self, focus: &str) -> anyhow::Result<bool> {
        let _claim = self.claim_conversation()?;
        let run = Run::main(self);
        let model = run.connect()?.model;
        Ok(run.compact(&model, run.budget(&model).keep, false, focus)?)
    }
}

impl Run {
    fn budget(&self, model: &Model) -> Budget {
        Budget::new(model.context_window, &self.setup().config.settings.compaction)
    }

    pub(super) fn compact_if_full(&self, model: &Model) -> Result<(), Halt> {
        let budget = self.budget(model);
        let (tokens, estimate) = self.sizes();
        if tokens <= budget.threshold.max(self.state.lock().compact_again_at)
            || !self.may_compact(model)
        {
            return Ok(());
        }
        // The provider may count far more than the estimate, by which the cut is made.
        let scale = tokens as f64 / estimate.max(1) as f64;
        let keep = (budget.keep as f64 / scale.max(1.0)) as u64;
        // Compaction is an optimisation: if it fails, the request may still fit.
        self.try_compact(model, keep)?;
        // Whether it failed or left too much, as a long system prompt does, another try waits for
        // the context to grow.
        let again_at =
            ((self.sizes().1 as f64 * scale) as u64).saturating_add(model.context_window / 20);
        self.state.lock().compact_again_at = again_at;
        Ok(())
    }

    /// The provider said that the request is too long. Returns whether it is now shorter.
    pub(super) fn compact_after_overflow(
        &self,
        model: &Model,
        earlier_tries: u32,
    ) -> Result<bool, Halt> {
        let conversation_only = self.conversation.lock().history.estimated_tokens();
        let keep =
            if earlier_tries == 0 { self.budget(model).keep.min(conversation_only / 3) } else { 0 };
        if !self.may_compact(model) {
            return Ok(false);
        }
        let outcome = match self.try_compact(model, keep)? {
            Some(false) if keep > 0 => self.try_compact(model, 0)?,
            outcome => outcome,
        };
        Ok(outcome == Some(true))
    }

    fn may_compact(&self, model: &Model) -> bool {
        model.context_window > 0 && self.setup().config.settings.compaction.enabled
    }

    /// The size of the next request as best known, and by estimate alone.
    fn sizes(&self) -> (u64, u64) {
        let conversation = self.conversation.lock();
        (
            conversation.context_tokens(),
            conversation.history.estimated_tokens() + conversation.overhead,
        )
    }

    /// Whether there was anything to compact; `None` after a failure, which is reported and does
    /// not end the run.
    fn try_compact(&self, model: &Model, keep: u64) -> Result<Option<bool>, Halt> {
        match self.compact(model, keep, true, "") {
            Err(Halt { stop: Stop::Error | Stop::Unauthorized | Stop::Unavailable, message }) => {
                self.emit(Event::Error { message, stop: None });
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn compact(&self, model: &Model, keep: u64, auto: bool, focus: &str) -> Result<bool, Halt> {
        let (history, tokens) = {
            let conversation = self.conversation.lock();
            (conversation.history.clone(), conversation.context_tokens())
        };
        let has_news = history.summary.as_ref().is_none_or(|(_, last)| {
            keep == 0 || history.items.last().is_some_and(|item| item.node > last.node)
        });
        if !has_news {
            return Ok(false);
        }
        let Some(cut) = cut::find(&history.items, keep) else { return Ok(false) };
        let first_kept = self.conversation.lock().session.nodes()
            [history.items[cut.first_kept].node]
            .id
            .to_string();
        let gone = &history.items[..cut.first_kept];
        let previous = history.summary.as_ref().map(|(summary, _)| summary);
        let hook = self.hook(|| hooks::SessionBeforeCompact {
            auto,
            instructions: focus.into(),
            tokens_before: tokens,
            first_kept_entry_id: first_kept.clone(),
            previous_summary: previous.map(|summary| summary.text.clone()),
            messages: gone.iter().map(|item| (&*item.message).into()).collect(),
            is_cancelled: false,
            summary: None,
        });
        if hook.as_ref().is_some_and(|hook| hook.is_cancelled) {
            return Ok(false);
        }
        if self.agent.is_main()
            && let Some(reason) =
                self.consult(Moment::BeforeCompaction { is_auto: auto, focus }).blocked()
        {
            return Err(Halt::new(
                Stop::Error,
                format_args!("a hook blocked the compaction: {reason}"),
            ));
        }
        self.emit(Event::CompactionStart { auto, tokens, window: model.context_window });
        let provided = hook.as_ref().and_then(|hook| hook.summary.as_deref());
        let saved = self.summarize(model, focus, previous, gone, |summarizer| match provided {
            Some(text) => Ok(text.to_owned()),
            None => {
                summarizer.compaction(previous, &gone[..cut.turn_start], &gone[cut.turn_start..])
            }
        });
        let saved = saved.and_then(|summary| {
            let text = summary.text.clone();
            let mut conversation = self.conversation.lock();
            let node = conversation.append(Entry::Compaction {
                summary,
                first_kept,
                tokens_before: tokens,
            })?;
            Ok((text, conversation.session.json(node)?))
        });
        let (summary, entry) = saved.map_err(|halt| {
            self.hook(|| hooks::SessionCompactFailed { error: halt.message.clone() });
            Halt::new(halt.stop, format_args!("compaction failed: {halt}"))
        })?;
        self.state.lock().compact_again_at = 0;
        self.hook(|| hooks::SessionCompact {
            entry: entry.clone(),
            summary: summary.clone(),
            provided: provided.is_some(),
        });
        self.emit(Event::CompactionEnd {
            auto,
            summary: summary.clone(),
            tokens_before: tokens,
            entry,
        });
        if self.agent.is_main() {
            self.consult(Moment::AfterCompaction { is_auto: auto, summary: &summary });
            if let Some(message) = self.consult(Moment::Restart).context_message() {
                self.add_user_message(message)?;
            }
        }
        Ok(true)
    }

    pub(super) fn summarize(
        &self,
        model: &Model,
        focus: &str,
        previous: Option<&Summary>,
        items: &[Item],
        write: impl FnOnce(&mut Summarizer<'_>) -> Result<String, crate::provider::ModelError>,
    ) -> Result<Summary, Halt> {
        let ask = |prompt| self.side_request(summary::SYSTEM, prompt);
        let mut summarizer =
            Summarizer { ask: &ask, window: model.context_window, focus, usage: Usage::default() };
        let text = write(&mut summarizer).inspect_err(|_| {
            // A child's requests are noted one by one.
            if self.agent.is_main() {
                self.engine().note_usage(summarizer.usage);
            }
        })?;
        Ok(summary::with_files(text, summarizer.usage, previous, items, model.context_window))
    }
}
