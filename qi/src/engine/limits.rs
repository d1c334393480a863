//! Budgets. One set covers a run together with its summaries and child runs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::base::{Abort, runtime};
use crate::config::{Model, Settings};
use crate::message::Usage;
use crate::protocol::{Budget, Exceeded, Halt, Stop};

#[derive(Default)]
pub struct Limits {
    turns: Option<u64>,
    tokens: Option<u64>,
    cost: Option<f64>,
    time: Option<(Instant, Duration)>,
    /// `requests` counts those that were begun.
    spent: Mutex<Usage>,
    exceeded: Mutex<Option<Exceeded>>,
}

impl Limits {
    /// The time counts from `started`.
    pub fn new(settings: &Settings, started: Instant) -> Result<Self> {
        let time = settings.time_limit()?;
        ensure!(
            settings.max_cost.is_none_or(|dollars| dollars >= 0.0),
            "maxCost cannot be negative"
        );
        let turns = settings.max_turns;
        let tokens = settings.max_tokens_total;
        let cost = settings.max_cost;
        Ok(Self {
            turns,
            tokens,
            cost,
            time: time.map(|limit| (started, limit)),
            ..Self::default()
        })
    }

    pub fn check_price(&self, model: &Model) -> Result<()> {
        ensure!(
            self.cost.is_none() || model.cost.is_some(),
            "--max-cost cannot be kept: {} has no `cost` in models.json",
            model.name()
        );
        Ok(())
    }

    /// An abort that also fires when the time is up. The timer ends with it.
    pub fn timed(&self, abort: &Abort) -> Option<Abort> {
        let (started, limit) = self.time?;
        let timed = abort.child_token();
        let timer = timed.clone();
        runtime::handle().spawn(async move {
            timer
                .run_until_cancelled(tokio::time::sleep(limit.saturating_sub(started.elapsed())))
                .await;
            timer.cancel();
        });
        Some(timed)
    }

    pub fn exceed(&self, limit: Budget, used: f64, allowed: f64, message: String) -> Halt {
        *self.exceeded.lock() = Some(Exceeded { limit, used, allowed });
        Halt::new(Stop::Budget, message)
    }

    pub fn exceeded(&self) -> Option<Exceeded> {
        self.exceeded.lock().clone()
    }

    pub fn check_time(&self) -> Result<(), Halt> {
        let Some((started, limit)) = self.time else { return Ok(()) };
        let Some(exceeded) = Exceeded::time(started, limit) else { return Ok(()) };
        *self.exceeded.lock() = Some(exceeded);
        Err(Halt::out_of_time(limit))
    }

    /// Fails if no further request may be made.
    pub fn check(&self) -> Result<(), Halt> {
        self.check_spent(&self.spent.lock())
    }

    /// Counts a request if it may be made, in one step, so that parallel runs cannot both take the
    /// last.
    pub fn begin_request(&self) -> Result<(), Halt> {
        let mut spent = self.spent.lock();
        self.check_spent(&spent)?;
        spent.requests += 1;
        Ok(())
    }

    fn check_spent(&self, spent: &Usage) -> Result<(), Halt> {
        self.check_time()?;
        let budgets = [
            (Budget::Turns, spent.requests as f64, self.turns.map(|turns| turns as f64), "request"),
            (
                Budget::Tokens,
                spent.total() as f64,
                self.tokens.map(|tokens| tokens as f64),
                "token",
            ),
            (Budget::Cost, spent.cost.unwrap_or(0.0), self.cost, "dollar"),
        ];
        for (limit, used, allowed, unit) in budgets {
            if let Some(allowed) = allowed.filter(|allowed| used >= *allowed) {
                let message = format!(
                    "the budget of {allowed} {unit}{} ran out",
                    if allowed == 1.0 { "" } else { "s" }
                );
                return Err(self.exceed(limit, used, allowed, message));
            }
        }
        Ok(())
    }

    pub fn spend(&self, usage: &Usage) {
        let mut spent = self.spent.lock();
        spent.input = spent.input.saturating_add(usage.total());
        spent.cost = Some(spent.cost.unwrap_or(0.0) + usage.cost.unwrap_or(0.0));
    }
}
