//! Running work under the watch over protected and guarded files, and telling of what it took back.

use anyhow::Result;

use super::{Engine, Setup};
use crate::tools::keeper::Reversal;
use crate::tools::watch::Actor;

/// The most reversals that are named at once.
const NAMED_LIMIT: usize = 10;

impl Engine {
    /// Returns what the work gives, and whether any of its changes was taken back.
    pub fn watched<T>(
        &self,
        setup: &Setup,
        actor: Actor<'_>,
        work: impl FnOnce() -> T,
    ) -> Result<(T, bool)> {
        let mut reversals = Vec::new();
        let outcome = setup.watch.around(actor, &mut reversals, work);
        self.report_reversals(setup, &reversals);
        Ok((outcome?, !reversals.is_empty()))
    }

    /// Takes back what background commands have planted.
    pub(super) fn settle_watch(&self) {
        let setup = self.setup();
        self.report_reversals(&setup, &setup.watch.settle());
    }

    fn report_reversals(&self, setup: &Setup, reversals: &[Reversal]) {
        let workspace = &setup.workspace;
        for Reversal { path, keys, outcome } in reversals.iter().take(NAMED_LIMIT) {
            let name = workspace.name(path);
            let what =
                if keys.is_empty() { name } else { format!("{} in {name}", keys.join(", ")) };
            let why = match workspace.policy.forbids_writing(path) {
                Some(objection) => objection.reason,
                None => "the sandbox guards agent settings, git's hooks and configuration, and \
                         folders on PATH"
                    .into(),
            };
            let message = match outcome {
                Ok(_) => format!("qi took back a change to {what}, because {why}"),
                Err(error) => {
                    format!("qi could not take back a change to {what} ({error}), although {why}")
                }
            };
            setup.shell.news.lock().push(format!("[{message}.]"));
            match outcome {
                Ok(Some(shelf)) => self.warn(format_args!(
                    "{message}. The changed version is at {}",
                    workspace.paths.display(shelf)
                )),
                _ => self.warn(message),
            }
        }
        if reversals.len() > NAMED_LIMIT {
            let message = format!("qi took back {} more changes", reversals.len() - NAMED_LIMIT);
            setup.shell.news.lock().push(format!("[{message}.]"));
            self.warn(message);
        }
    }
}
