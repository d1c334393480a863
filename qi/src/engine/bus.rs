//! The handlers of each hook, and how they form a chain.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::Result;
use parking_lot::RwLock;

use super::Engine;
use super::hooks::{Hook, HookName};
use crate::base::Abort;

/// What a handler leaves for the later ones of its chain, beside the hook's own fields.
pub type Notes = serde_json::Map<String, serde_json::Value>;

type Handler = Arc<dyn Fn(&mut dyn Any, &mut Notes, &Abort) -> Result<()> + Send + Sync>;

#[derive(Clone)]
struct Listener {
    hook: HookName,
    source: Arc<str>,
    rank: usize,
    handler: Handler,
}

#[derive(Default)]
pub struct Bus {
    /// This has one bit for each hook that has a handler, so that the others cost a single load.
    heard: AtomicU64,
    listeners: RwLock<Vec<Listener>>,
}

impl Bus {
    /// Adds a handler, which must return soon after its abort fires. Handlers run by `rank`, and
    /// within one rank in the order in which they were added.
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub fn on<H: Hook>(
        &self,
        source: &str,
        rank: usize,
        handler: impl Fn(&mut H, &mut Notes, &Abort) -> Result<()> + Send + Sync + 'static,
    ) {
        let handler: Handler = Arc::new(move |hook, notes, abort| {
            hook.downcast_mut().map_or(Ok(()), |hook| handler(hook, notes, abort))
        });
        let mut listeners = self.listeners.write();
        let at = listeners.partition_point(|listener| listener.rank <= rank);
        listeners.insert(at, Listener { hook: H::NAME, source: source.into(), rank, handler });
        self.heard.fetch_or(1 << H::NAME as u8, Ordering::Release);
    }

    fn is_heard(&self, hook: HookName) -> bool {
        self.heard.load(Ordering::Acquire) & 1 << hook as u8 != 0
    }

    /// A handler that adds another does not lengthen the chain that it is part of.
    fn chain(&self, hook: HookName) -> Vec<Listener> {
        self.listeners.read().iter().filter(|listener| listener.hook == hook).cloned().collect()
    }
}

impl Engine {
    /// Runs a hook's handlers, and returns the hook as they left it. If it has none, it is not even
    /// made.
    pub fn hook<H: Hook>(&self, abort: &Abort, make: impl FnOnce() -> H) -> Option<H> {
        if !self.bus.is_heard(H::NAME) {
            return None;
        }
        let mut hook = make();
        let mut notes = Notes::new();
        for listener in self.bus.chain(H::NAME) {
            if let Err(error) = self.call_handler(&listener, &mut hook, &mut notes, abort) {
                hook.handler_failed(&listener.source, &error);
            }
            if hook.is_settled() {
                break;
            }
        }
        Some(hook)
    }

    fn call_handler(
        &self,
        listener: &Listener,
        hook: &mut dyn Any,
        notes: &mut Notes,
        abort: &Abort,
    ) -> Result<()> {
        let Listener { hook: name, source, handler, .. } = listener;
        let started = Instant::now();
        let outcome = handler(hook, notes, abort);
        tracing::debug!(
            hook = %name,
            extension = %source,
            failed = outcome.is_err(),
            elapsed = ?started.elapsed(),
            "hook"
        );
        match outcome {
            Err(_) if abort.is_cancelled() => Err(crate::protocol::Halt::aborted().into()),
            Err(error) => {
                self.warn(format_args!("extension {source} failed on {name}: {error:#}"));
                Err(error)
            }
            Ok(()) => Ok(()),
        }
    }
}
