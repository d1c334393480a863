//! Proxies and certificate authorities.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use rustls::crypto::ring::kx_group;
use ureq::http::Uri;
use ureq::http::uri::Authority;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};

use super::quirks::Memory;
use crate::config::credentials::is_loopback;
use crate::config::{Config, Environment, Scope};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an idle connection, and a host's address, are used again.
const KEPT_FOR: Duration = Duration::from_secs(60);
pub(super) const READ_SIZE: usize = 32 << 10;
const HEADER_LIMIT: usize = 64 << 10;

/// Where Linux distributions keep their whole store in one file, which loads far faster than its
/// folder.
const BUNDLES: &[&str] =
    &["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

pub struct Network {
    env: Arc<Environment>,
    ca_file: Option<PathBuf>,
    /// How long a host may stay silent.
    pub idle_timeout: Option<Duration>,
    roots: OnceLock<RootCerts>,
    /// What has been learnt of each host.
    pub quirks: Memory,
}

impl Network {
    pub fn new(config: &Config) -> Self {
        let ca_file = [Scope::Project, Scope::User].into_iter().find_map(|scope| {
            Some(
                config
                    .paths
                    .expand(config.layer(scope).ca_file.as_deref()?, &config.paths.dir(scope)),
            )
        });
        let millis = config.settings.retry.provider.timeout_ms.min(u32::MAX.into());
        let idle_timeout = (millis > 0).then(|| Duration::from_millis(millis));
        Self {
            env: config.env.clone(),
            ca_file,
            idle_timeout,
            roots: OnceLock::new(),
            quirks: Memory::new(&config.paths),
        }
    }

    /// An agent for the origin of `uri`. It follows no redirects, so that a key goes only where it
    /// was sent.
    pub fn agent(&self, uri: &Uri) -> Result<ureq::Agent> {
        let proxy = self.proxy(uri)?;
        let secure = uri.scheme_str() == Some("https");
        let mut config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("qi/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(self.idle_timeout)
            .timeout_per_write(self.idle_timeout)
            // Both are written to in full at once, so the usual 128 KiB each would slow every
            // start.
            .input_buffer_size(HEADER_LIMIT + 1)
            .output_buffer_size(2 * READ_SIZE)
            .max_response_header_size(HEADER_LIMIT)
            .max_idle_age(KEPT_FOR);
        if secure
            || proxy.as_ref().is_some_and(|proxy| proxy.protocol() == ureq::ProxyProtocol::Https)
        {
            #[allow(
                deprecated,
                reason = "ring lacks post-quantum key exchange, but is far smaller and quicker to \
                          start"
            )]
            let usual = rustls::crypto::ring::default_provider();
            // The first is offered at once. It would be P-384, which is slow and costs a round trip
            // where it is unknown.
            let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
            let _ = rustls::crypto::CryptoProvider { kx_groups, ..usual }.install_default();
            config = config.tls_config(TlsConfig::builder().root_certs(self.roots()?).build());
        }
        Ok(ureq::Agent::with_parts(
            config.proxy(proxy).build(),
            DefaultConnector::default(),
            Addresses::default(),
        ))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(&name.to_lowercase()).or_else(|| self.env.get(name))
    }

    /// The proxy that the environment names for an address.
    pub fn proxy(&self, uri: &Uri) -> Result<Option<ureq::Proxy>> {
        let secure = uri.scheme_str() == Some("https");
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
        let port = uri.port_u16().unwrap_or(if secure { 443 } else { 80 });
        if is_loopback(&uri.to_string())
            || is_exempt(self.variable("NO_PROXY").unwrap_or_default(), &host, port)
        {
            return Ok(None);
        }
        let names = [if secure { "HTTPS_PROXY" } else { "HTTP_PROXY" }, "ALL_PROXY"];
        let Some((name, url)) =
            names.into_iter().find_map(|name| Some((name, self.variable(name)?)))
        else {
            return Ok(None);
        };
        // The value may hold a password, so the error does not repeat it.
        ureq::Proxy::new(url).map(Some).map_err(|_| anyhow!("{name} is not a valid proxy URL"))
    }

    fn roots(&self) -> Result<RootCerts> {
        if let Some(roots) = self.roots.get() {
            return Ok(roots.clone());
        }
        let bundle = BUNDLES.iter().map(PathBuf::from).find(|path| path.is_file());
        let file = self.env.get("SSL_CERT_FILE").map(PathBuf::from).or(bundle);
        // The bundle's own folder holds the same certificates again.
        let folder = self
            .env
            .get("SSL_CERT_DIR")
            .filter(|dir| file.as_ref().and_then(|f| f.parent()) != Some(dir.as_ref()));
        let mut certificates = match (file, folder) {
            (Some(file), None) => {
                rustls_native_certs::load_certs_from_paths(Some(&file), None).certs
            }
            _ => rustls_native_certs::load_native_certs().certs,
        };
        if certificates.is_empty() {
            // Whoever names their own authorities has not asked for the public ones.
            if let Some(name) = ["SSL_CERT_FILE", "SSL_CERT_DIR"]
                .into_iter()
                .find(|name| self.env.get(name).is_some())
            {
                ensure!(self.ca_file.is_some(), "{name} names no readable PEM certificate");
            }
            certificates.extend_from_slice(webpki_root_certs::TLS_SERVER_ROOT_CERTS);
        }
        if let Some(path) = &self.ca_file {
            std::fs::metadata(path)
                .with_context(|| format!("cannot read caFile {}", path.display()))?;
            let extra = rustls_native_certs::load_certs_from_paths(Some(path), None).certs;
            ensure!(!extra.is_empty(), "caFile {} holds no PEM certificate", path.display());
            certificates.extend(extra);
        }
        let roots = certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        Ok(self.roots.get_or_init(|| RootCerts::Specific(Arc::new(roots))).clone())
    }
}

/// Remembers the latest lookup. ureq makes one for every request, even on a connection that is
/// still open.
#[derive(Debug, Default)]
struct Addresses(Mutex<Option<(Option<Authority>, Instant, ResolvedSocketAddrs)>>);

impl Resolver for Addresses {
    fn resolve(
        &self,
        uri: &Uri,
        config: &ureq::config::Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let host = uri.authority().cloned();
        if let Some((known, since, addresses)) = &*self.0.lock()
            && *known == host
            && since.elapsed() < KEPT_FOR
        {
            return Ok(addresses.clone());
        }
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        *self.0.lock() = Some((host, Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}

/// Whether `NO_PROXY` covers a host: `*`, a domain with its subdomains, an address or a range, any
/// with a port.
fn is_exempt(list: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    list.to_lowercase().split([',', ' ']).filter(|entry| !entry.is_empty()).any(|entry| {
        if let Ok(range) = entry.parse::<ipnet::IpNet>() {
            return address.is_some_and(|address| range.contains(&address));
        }
        let with_port =
            if entry.parse::<IpAddr>().is_err() { entry.rsplit_once(':') } else { None };
        let with_port = with_port.and_then(|(name, port)| Some((name, port.parse::<u16>().ok()?)));
        let (name, wanted_port) = with_port.unwrap_or((entry, port));
        let domain = name.trim_matches(['[', ']']).trim_start_matches(['*', '.']);
        let below =
            address.is_none() && host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
        wanted_port == port && (name == "*" || host == domain || below)
    })
}

#[cfg(test)]
mod tests {
    use super::is_exempt;

    #[test]
    fn no_proxy_entries() {
        let cases = [
            ("*", "a.example", true),
            ("Corp.Example", "api.corp.example", true),
            (".corp.example", "corp.example", true),
            ("*.corp.example", "a.b.corp.example", true),
            ("corp.example", "notcorp.example", false),
            ("other, corp.example:443", "corp.example", true),
            ("corp.example:8443", "corp.example", false),
            ("192.0.2.0/24", "192.0.2.7", true),
            ("192.0.2.0/24", "198.51.100.7", false),
            ("2.7", "192.0.2.7", false),
            ("2001:db8::1", "2001:db8::1", true),
            ("[2001:db8::1]:443", "2001:db8::1", true),
            ("", "a.example", false),
        ];
        for (list, host, exempt) in cases {
            assert_eq!(is_exempt(list, host, 443), exempt, "{list} against {host}");
        }
    }
}
