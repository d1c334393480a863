//! The sandbox on macOS, which runs each command under `sandbox-exec`. It is untested.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::layout::{Layout, Treatment};
use crate::base::process::{self, Group};
use crate::policy::confinement::{Confinement, Network};

const PROGRAM: &str = "/usr/bin/sandbox-exec";

pub struct System {
    is_shut: bool,
    pub shortfall: Option<String>,
    pub listener: Option<TcpListener>,
}

pub fn check(_: &Confinement) -> Result<()> {
    ensure!(cfg!(target_os = "macos"), "it needs Linux or macOS");
    ensure!(Path::new(PROGRAM).exists(), "{PROGRAM} is missing");
    Ok(())
}

impl System {
    pub fn start(confinement: &Confinement, layout: &Layout) -> Result<Self> {
        check(confinement)?;
        let is_shut = confinement.network != Network::Open;
        let listener = is_shut.then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose()?;
        let system = Self { is_shut, shortfall: None, listener };
        // One sandbox cannot be started inside another.
        let trial =
            system.command(Path::new("/usr/bin/true"), layout).stderr(Stdio::null()).status()?;
        ensure!(trial.success(), "{PROGRAM} does not work here");
        Ok(system)
    }

    /// Each command gets a profile of its own, so there is nothing to forget.
    pub fn forget_layouts(&self) {}

    pub fn command(&self, program: &Path, layout: &Layout) -> Command {
        let mut command = Command::new(PROGRAM);
        command.arg("-p").arg(profile(layout, self.is_shut)).arg(program);
        command
    }

    pub fn spawn(
        &self,
        command: Command,
        _: &Layout,
    ) -> io::Result<(tokio::process::Child, Group)> {
        process::spawn(command)
    }
}

/// In a profile, the last rule that matches decides.
fn profile(layout: &Layout, is_shut: bool) -> String {
    let rule = |action: &str, filter: &str, path: &Path| {
        let path = path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
        format!("({action} ({filter} \"{path}\"))\n")
    };
    let mut profile = String::from(
        "(version 1)\n(allow default)\n(deny file-write*)\n\
         (allow file-write* (regex #\"^/dev/(null|zero|u?random|tty|ptmx|ttys[0-9]+|dtracehelper|fd/[0-9]+)$\"))\n",
    );
    for folder in &layout.writable {
        profile += &rule("allow file-write*", "subpath", folder);
    }
    for entry in &layout.entries {
        profile += &match entry.treatment {
            Treatment::Pinned => rule("deny file-write-unlink", "literal", &entry.path),
            Treatment::Reopened => rule("allow file-write*", "subpath", &entry.path),
            Treatment::ReadOnly => rule("deny file-write*", "subpath", &entry.path),
            Treatment::Hidden => rule("deny file-read-data file-write*", "subpath", &entry.path),
        };
    }
    for path in &layout.loose {
        profile += &rule("deny file-write*", "subpath", path);
    }
    if is_shut {
        profile += "(deny network*)\n(allow network-bind network-inbound (local ip \"localhost:*\"))\n\
                    (allow network-outbound (remote ip \"localhost:*\"))\n";
    }
    profile
}

#[cfg(test)]
mod tests {
    use super::{Layout, profile};

    #[test]
    fn a_path_stays_text_in_the_profile_and_guards_follow_what_they_lie_in() {
        let layout = Layout {
            writable: vec!["/a \"b\")\\".into()],
            entries: Vec::new(),
            loose: vec!["/a/.qi".into()],
        };
        let rules = "(allow file-write* (subpath \"/a \\\"b\\\")\\\\\"))\n(deny file-write* (subpath \"/a/.qi\"))\n";
        assert!(profile(&layout, false).ends_with(rules));
        assert!(profile(&layout, true).contains("(deny network*)"));
    }
}
