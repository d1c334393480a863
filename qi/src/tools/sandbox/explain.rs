//! What the model is told of the sandbox: its terms at the start, and the likely cause of a denial.

use std::path::{Path, PathBuf};

use crate::base::text;
use crate::config::settings::SandboxMode;
use crate::message::Outcome;
use crate::policy::Policy;
use crate::policy::confinement::{Confinement, Network};

const FILE_DENIALS: &[&str] = &[
    "permission denied",
    "read-only file system",
    "operation not permitted",
    "resource busy",
    "eacces",
    "erofs",
    "no new privileges",
    "owned by uid 0",
    "unsupported file type",
    "can only add regular files",
    "unable to create temporary object directory",
];

const GIT_DENIALS: &[&str] = &["unsupported file type", "can only add regular files"];

const NETWORK_DENIALS: &[&str] = &[
    "network is unreachable",
    "could not resolve",
    "name resolution",
    "enotfound",
    "eai_again",
    "enetunreach",
    "couldn't connect",
    "failed to connect",
    "connection refused",
    "no such host",
    "failed to lookup address",
    "no matching distribution",
];

fn writing(confinement: &Confinement) -> &'static str {
    if confinement.mode == SandboxMode::ReadOnly {
        "write only in $TMPDIR"
    } else {
        "write only in the project, temporary folders and toolchain caches"
    }
}

fn network(confinement: &Confinement) -> Option<String> {
    let Network::Shut(hosts) = &confinement.network else { return None };
    let named: String = hosts.iter().map(|host| format!(", {host}")).collect();
    Some(format!("reach no host but their own servers on localhost{named}"))
}

/// A line for the system prompt.
pub fn terms(confinement: &Confinement) -> String {
    let network = network(confinement).map(|terms| format!(" They {terms}.")).unwrap_or_default();
    format!(
        "Commands run in a sandbox: they {}, and cannot read credentials or change git hooks and \
         agent settings.{network}",
        writing(confinement)
    )
}

/// What the sandbox may have refused a command, to judge by its output.
pub fn likely_refusal(
    confinement: &Confinement,
    policy: &Policy,
    outcome: &Outcome,
    folder: &Path,
    named: impl FnOnce() -> Vec<PathBuf>,
) -> Option<String> {
    // A command that succeeds may only be quoting these words, unless they end a line.
    let ending = if outcome.failed { "" } else { "\n" };
    if !outcome.failed
        && !["denied\n", "system\n", "busy\n"].iter().any(|end| outcome.text.contains(end))
    {
        return None;
    }
    let output = outcome.text.to_lowercase();
    let says =
        |signs: &[&str]| signs.iter().any(|sign| output.contains(&format!("{sign}{ending}")));
    if outcome.failed {
        // To root a hidden folder looks empty, so the paths in the output count as much as its
        // words.
        let words = text::tail(&outcome.text, 2000).split([' ', '\n', ':', '\'', '"']);
        let reported = words
            .filter(|word| {
                word.starts_with('/') || (word.contains(['.', '/']) && says(FILE_DENIALS))
            })
            .map(|word| folder.join(word));
        if let Some(objection) =
            reported.take(20).chain(named()).find_map(|path| policy.forbids_reading(&path))
        {
            let advice = if says(GIT_DENIALS) {
                ". Git can use that file only in a command that runs nothing but git"
            } else {
                ""
            };
            return Some(format!("{}{advice}", objection.reason));
        }
    }
    let shut = network(confinement);
    if let Some(terms) = shut.as_ref().filter(|_| says(NETWORK_DENIALS)) {
        return Some(format!("commands {terms}"));
    }
    // This exit code comes from a file that is not executable.
    (says(FILE_DENIALS) && outcome.exit_code != Some(126)).then(|| {
        let network = shut.map(|terms| format!(" They {terms}.")).unwrap_or_default();
        format!(
            "commands {}. They cannot use sudo, read credentials, or change git hooks, agent \
             settings, programs on PATH and protected paths.{network}",
            writing(confinement)
        )
    })
}

pub fn note(refusal: &str, can_leave: bool) -> String {
    let advice = if can_leave {
        "If the task needs this, run it again with outside_sandbox to ask the user"
    } else {
        "Do not try to get around it. If the task needs this, tell the user"
    };
    format!("[qi's sandbox is the likely cause: {}. {advice}.]", refusal.trim_end_matches('.'))
}
