//! The hosts of `--allow-host`.

use anyhow::{Context, Result, ensure};

/// A name or an address, or `*.name` for the names below one, on one port or on any.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    port: Option<u16>,
}

impl Host {
    pub fn new(written: &str) -> Result<Self> {
        let written = written.trim().to_lowercase();
        let (name, port) = match written.rsplit_once(':') {
            Some((name, port)) if !port.contains([']', '/']) => {
                (name, Some(port.parse().ok().context("its port is not a number")?))
            }
            _ => (written.as_str(), None),
        };
        let plain = name.strip_prefix("*.").unwrap_or(name);
        let is_address = plain.starts_with('[')
            && plain.trim_matches(['[', ']']).parse::<std::net::Ipv6Addr>().is_ok();
        let is_name = !plain.is_empty()
            && plain.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        ensure!(is_name || is_address, "write it like pypi.org, *.github.com or example.com:8443");
        Ok(Self { name: name.trim_end_matches('.').into(), port })
    }

    pub fn covers(&self, host: &str, port: u16) -> bool {
        let host = host.trim_end_matches('.').to_lowercase();
        let is_named = match self.name.strip_prefix('*') {
            Some(suffix) => host.ends_with(suffix),
            None => host == self.name,
        };
        is_named && self.port.is_none_or(|allowed| allowed == port)
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.port {
            Some(port) => write!(formatter, "{}:{port}", self.name),
            None => formatter.write_str(&self.name),
        }
    }
}
