//! The HTTP proxy through which confined commands reach the hosts of `--allow-host`.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine as _;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use ureq::http::Uri;

use crate::base::runtime;
use crate::policy::hosts::Host;

const HEAD_LIMIT: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

/// Gives the user's own proxy for an address, if there is one.
pub type Upstream = Arc<dyn Fn(&Uri) -> Result<Option<ureq::Proxy>> + Send + Sync>;

pub struct Proxy {
    port: u16,
    gate: Arc<Gate>,
    task: tokio::task::AbortHandle,
}

struct Gate {
    hosts: Vec<Host>,
    upstream: Upstream,
    refused: Mutex<Vec<String>>,
}

struct Request {
    method: String,
    uri: Uri,
    /// The header lines that are passed on.
    headers: Vec<u8>,
    /// What the client has sent after the head.
    rest: Vec<u8>,
}

impl Proxy {
    pub fn start(
        listener: std::net::TcpListener,
        hosts: Vec<Host>,
        upstream: Upstream,
    ) -> Result<Self> {
        let port = listener.local_addr()?.port();
        listener.set_nonblocking(true)?;
        let _runtime = runtime::handle().enter();
        let listener = TcpListener::from_std(listener)?;
        let gate = Arc::new(Gate { hosts, upstream, refused: Mutex::default() });
        let shared = gate.clone();
        let task = tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((client, _)) => _ = tokio::spawn(shared.clone().serve(client)),
                    // The process has run out of file descriptors for the moment.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        Ok(Self { port, gate, task: task.abort_handle() })
    }

    /// The variables that send programs here. A command's own servers are reached directly.
    pub fn variables(&self) -> Vec<(String, String)> {
        let address = format!("http://127.0.0.1:{}", self.port);
        let is_own = |name: &&str| {
            self.gate.hosts.iter().all(|host| host.name.trim_matches(['[', ']']) != *name)
        };
        let direct =
            Vec::from_iter(["localhost", "127.0.0.1", "::1"].into_iter().filter(is_own)).join(",");
        let mut variables = vec![("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned())];
        for (name, value) in [
            ("HTTP_PROXY", &address),
            ("HTTPS_PROXY", &address),
            ("ALL_PROXY", &address),
            ("NO_PROXY", &direct),
        ] {
            variables
                .extend([name.to_owned(), name.to_lowercase()].map(|name| (name, value.clone())));
        }
        variables
    }

    /// The hosts that have been refused since the last call.
    pub fn take_refused(&self) -> Vec<String> {
        std::mem::take(&mut self.gate.refused.lock())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Gate {
    async fn serve(self: Arc<Self>, mut client: TcpStream) {
        let opened = tokio::time::timeout(PATIENCE, self.open(&mut client)).await;
        match opened.context("the host did not answer").and_then(|opened| opened) {
            Ok(Some(mut server)) => {
                _ = tokio::io::copy_bidirectional(&mut client, &mut server).await
            }
            Ok(None) => {}
            Err(error) => answer(&mut client, "502 Bad Gateway", &format!("{error:#}")).await,
        }
    }

    /// Connects to the host that the client asks for, or refuses and returns `None`.
    async fn open(&self, client: &mut TcpStream) -> Result<Option<TcpStream>> {
        let Request { method, uri, headers, rest } = read_request(client).await?;
        let is_tunnel = method == "CONNECT";
        let host = uri.host().context("the request names no host")?;
        let port = uri.port_u16().unwrap_or(if is_tunnel { 443 } else { 80 });
        if !self.hosts.iter().any(|allowed| allowed.covers(host, port)) {
            answer(client, "403 Forbidden", &format!("{host} is not an allowed host")).await;
            let mut refused = self.refused.lock();
            if refused.len() < 10 && !refused.iter().any(|known| known == host) {
                refused.push(host.to_owned());
            }
            return Ok(None);
        }
        let scheme = if is_tunnel { "https" } else { "http" };
        let upstream = (self.upstream)(&format!("{scheme}://{host}:{port}").parse()?)?;
        let mut head = Vec::new();
        let mut server = match &upstream {
            Some(proxy) => {
                ensure!(
                    proxy.protocol() == ureq::ProxyProtocol::Http,
                    "your own proxy must be an http:// one"
                );
                head.extend(format!("{method} {uri} HTTP/1.1\r\n{}", authorization(proxy)).bytes());
                TcpStream::connect((proxy.host(), proxy.port())).await?
            }
            None if is_tunnel => connect(host, port).await?,
            None => {
                let path = uri.path_and_query().map_or("/", |path| path.as_str());
                head.extend(format!("{method} {path} HTTP/1.1\r\n").bytes());
                connect(host, port).await?
            }
        };
        if head.is_empty() {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
        } else {
            head.extend(headers);
            // Another request on this connection would not be judged.
            head.extend(if is_tunnel { &b"\r\n"[..] } else { b"Connection: close\r\n\r\n" });
        }
        server.set_nodelay(true)?;
        client.set_nodelay(true)?;
        server.write_all(&[head, rest].concat()).await?;
        Ok(Some(server))
    }
}

fn authorization(proxy: &ureq::Proxy) -> String {
    let Some(name) = proxy.username() else { return String::new() };
    let login = format!("{name}:{}", proxy.password().unwrap_or_default());
    let login: Vec<u8> = percent_encoding::percent_decode_str(&login).collect();
    format!(
        "Proxy-Authorization: Basic {}\r\n",
        base64::engine::general_purpose::STANDARD.encode(login)
    )
}

/// A name must not lead to a link-local address, where clouds hand out credentials.
async fn connect(host: &str, port: u16) -> Result<TcpStream> {
    let host = host.trim_matches(['[', ']']);
    let is_permitted = |address: &std::net::SocketAddr| match address.ip().to_canonical() {
        _ if host.parse::<IpAddr>().is_ok() => true,
        IpAddr::V4(address) => !address.is_link_local(),
        IpAddr::V6(address) => !address.is_unicast_link_local(),
    };
    let addresses: Vec<_> =
        tokio::net::lookup_host((host, port)).await?.filter(is_permitted).collect();
    TcpStream::connect(&addresses[..]).await.with_context(|| format!("cannot reach {host}"))
}

async fn read_request(client: &mut TcpStream) -> Result<Request> {
    let mut received = Vec::with_capacity(4096);
    while received.len() < HEAD_LIMIT && client.read_buf(&mut received).await? > 0 {
        let mut slots = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut slots);
        let httparse::Status::Complete(length) = request.parse(&received)? else { continue };
        let mut headers = Vec::new();
        for header in &*request.headers {
            let name = header.name.to_lowercase();
            if name != "connection" && !name.starts_with("proxy-") {
                headers.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        return Ok(Request {
            method: request.method.unwrap_or_default().into(),
            uri: request.path.unwrap_or_default().parse()?,
            headers,
            rest: received[length..].to_vec(),
        });
    }
    bail!("the request is not HTTP")
}

async fn answer(client: &mut TcpStream, status: &str, why: &str) {
    let body = format!("qi's sandbox: {why}\n");
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    let _ = client.write_all((head + &body).as_bytes()).await;
}
