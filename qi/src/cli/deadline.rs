//! `--max-time` for a whole headless process.
//!
//! A run keeps to its own time. This ends what lies around a run or will not heed it: waiting for
//! input, an extension that blocks, and a reader that no longer reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::base::{Abort, process, runtime};
use crate::config::Config;
use crate::frontend::headless::Headless;
use crate::protocol::{Agent, Event, Exceeded, Halt, Report, Sink, Stop};

/// A run that is out of time gets this long to close, and then as long again to heed the abort.
const GRACE: Duration = Duration::from_millis(750);

pub struct Deadline {
    started: Instant,
    limit: Duration,
    front: Arc<Headless>,
    has_run_begun: AtomicBool,
}

impl Deadline {
    pub fn watch(
        config: &Config,
        front: Arc<Headless>,
        closing: Abort,
    ) -> anyhow::Result<Option<Arc<Self>>> {
        let Some(limit) = config.settings.time_limit()? else { return Ok(None) };
        let started = config.env.started;
        let deadline =
            Arc::new(Self { started, limit, front, has_run_begun: AtomicBool::new(false) });
        let watched = deadline.clone();
        runtime::handle().spawn(async move {
            tokio::time::sleep(limit.saturating_sub(started.elapsed())).await;
            if watched.has_run_begun.load(Ordering::Acquire) {
                tokio::time::sleep(GRACE).await;
            }
            closing.cancel();
            tokio::time::sleep(GRACE).await;
            process::kill_all();
            // Writing may be what is stuck.
            std::thread::spawn(move || watched.close_output());
            tokio::time::sleep(Duration::from_millis(200)).await;
            std::process::exit(super::exit_code(Stop::Budget).into());
        });
        Ok(Some(deadline))
    }

    pub fn begin_run(&self) {
        self.has_run_begun.store(true, Ordering::Release);
    }

    /// If the time is up, reports that and returns how the process ends.
    pub fn check(&self) -> Option<Halt> {
        let exceeded = Exceeded::time(self.started, self.limit)?;
        let halt = Halt::out_of_time(self.limit);
        self.front.event(&Agent::main(), Event::Budget(exceeded));
        Some(halt)
    }

    fn close_output(&self) {
        crate::frontend::output::complain(format_args!(
            "qi: {}, and qi was ended by force",
            Halt::out_of_time(self.limit)
        ));
        if let Some(Halt { stop, message }) = self.check() {
            self.front.event(&Agent::main(), Event::Error { message, stop: Some(stop) });
            let _ = self.front.finish(Report { stop, ..Report::default() });
        }
    }
}
