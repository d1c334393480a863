//! `--verbose`: what a headless run is doing, on stderr.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::output::complain;
use crate::protocol::{Agent, Event, Level, describe};

pub struct Progress {
    /// There is a spinner only on a terminal; a log gets the lines alone.
    spinner: Option<ProgressBar>,
}

impl Progress {
    pub fn new() -> Self {
        let spinner = std::io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            ProgressBar::new_spinner().with_style(style)
        });
        Self { spinner }
    }

    pub fn line(&self, line: &str) {
        match &self.spinner {
            Some(spinner) => spinner.suspend(|| complain(line)),
            None => complain(line),
        }
    }

    fn doing(&self, what: String) {
        if let Some(spinner) = &self.spinner {
            spinner.set_message(what);
            spinner.enable_steady_tick(Duration::from_millis(120));
        }
    }

    pub fn event(&self, agent: &Agent, event: &Event) {
        let prefix = if agent.is_main() {
            String::new()
        } else {
            format!("{}[{}] ", "  ".repeat(agent.depth), agent.name)
        };
        let line = match event {
            Event::AgentStart { .. } => return self.doing("waiting for the model".into()),
            Event::Notice { level: Level::Detail, text } => text.clone(),
            Event::ToolStart(call) => {
                self.doing(describe::call(&call.name, &call.args, 100));
                format!("⚙ {}", describe::call(&call.name, &call.args, 200))
            }
            Event::ToolEnd(result) => {
                self.doing("waiting for the model".into());
                format!("↳ {}: {}", result.tool, describe::outcome(result))
            }
            Event::AgentEnd(report) => {
                if agent.is_main()
                    && let Some(spinner) = &self.spinner
                {
                    spinner.finish_and_clear();
                }
                describe::totals(report)
            }
            Event::Retry(_) | Event::Fallback { .. } | Event::Departure { .. } => return,
            other => other.remark().unwrap_or_default(),
        };
        if !line.is_empty() {
            self.line(&(prefix + &line));
        }
    }
}
