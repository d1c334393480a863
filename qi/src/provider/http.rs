//! HTTP that can be abandoned at any moment.
//!
//! ureq blocks, and nothing interrupts its DNS lookup or connect. So each exchange has a plain
//! thread that nobody joins, and the caller waits on a channel instead.

use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use ureq::http::{self, HeaderMap, Uri};

use super::{Body, Fault, Headers, ModelError, Network};
use crate::base::{Abort, files, runtime, text};

const CLOSED: [ErrorKind; 4] = [
    ErrorKind::UnexpectedEof,
    ErrorKind::ConnectionReset,
    ErrorKind::ConnectionAborted,
    ErrorKind::BrokenPipe,
];

/// How long a finished reply's connection may take to become reusable before it is closed instead.
const LINGER: Duration = Duration::from_millis(200);

/// Keeps a connection to each origin between requests. For one request at a time: an abort closes
/// the origin's.
pub struct Http {
    pub(super) network: Arc<Network>,
    agents: Mutex<HashMap<String, ureq::Agent>>,
}

enum Piece {
    Head(u16, HeaderMap),
    Bytes(Vec<u8>),
    End,
    Failed(ureq::Error),
}

pub struct Response<'a> {
    pub status: u16,
    pub headers: HeaderMap,
    http: &'a Http,
    origin: String,
    abort: &'a Abort,
    pieces: mpsc::Receiver<Piece>,
    ended: bool,
}

impl Http {
    pub fn new(network: Arc<Network>) -> Self {
        Self { network, agents: Mutex::default() }
    }

    /// How long a host may send nothing.
    pub fn idle_timeout(&self) -> Option<Duration> {
        self.network.idle_timeout
    }

    /// POSTs `body`, or GETs if there is none. A redirect is followed only within the origin.
    pub fn send<'a>(
        &'a self,
        url: &str,
        headers: &Headers,
        body: Option<Body>,
        abort: &'a Abort,
    ) -> Result<Response<'a>, ModelError> {
        let body = body.map(Arc::new);
        let mut url = url.to_owned();
        for _ in 0..4 {
            let response = self.exchange(&url, headers, body.clone(), abort)?;
            let location = response.headers.get("location").and_then(|value| value.to_str().ok());
            if !(300..400).contains(&response.status) {
                return Ok(response);
            }
            let Some(location) = location else {
                return Ok(response);
            };
            let origin = &response.origin;
            let path = location.strip_prefix(origin).unwrap_or(location);
            if !path.starts_with('/') || path.starts_with("//") {
                let target = text::one_line(location.split('?').next().unwrap_or_default(), 200);
                let message = format!(
                    "{origin} redirects to {target}. qi does not follow; set `baseUrl` to it \
                     instead"
                );
                return Err(ModelError::new(Fault::Fatal, message));
            }
            url = format!("{origin}{path}");
        }
        Err(ModelError::new(Fault::Fatal, "the host redirects too many times"))
    }

    fn exchange<'a>(
        &'a self,
        url: &str,
        headers: &Headers,
        body: Option<Arc<Body>>,
        abort: &'a Abort,
    ) -> Result<Response<'a>, ModelError> {
        let fatal = |message: String| ModelError::new(Fault::Fatal, message);
        let uri = url
            .parse::<Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        // A query may hold a key, and what comes before an `@` a password.
        let shown =
            url.split('?').next().and_then(|url| url.rsplit('@').next()).unwrap_or_default();
        let uri = uri.ok_or_else(|| {
            fatal(format!("`{shown}` is not an http:// or https:// URL; check `baseUrl`"))
        })?;
        let host = uri
            .authority()
            .and_then(|authority| authority.as_str().rsplit('@').next())
            .unwrap_or_default();
        let origin = format!("{}://{host}", uri.scheme_str().unwrap_or_default());
        let known = self.agents.lock().get(&origin).cloned();
        let is_reused = known.is_some();
        let agent = known
            .map_or_else(|| self.network.agent(&uri), Ok)
            .map_err(|error| fatal(format!("{error:#}")))?;
        self.agents.lock().insert(origin.clone(), agent.clone());

        let mut request = http::Request::new(());
        *request.uri_mut() = uri;
        *request.method_mut() = if body.is_some() { http::Method::POST } else { http::Method::GET };
        for (name, value) in headers {
            let pair =
                name.parse::<http::HeaderName>().ok().zip(value.parse::<http::HeaderValue>().ok());
            let (name, value) = pair.ok_or_else(|| {
                fatal(format!("the header {name:?} has an invalid name or value"))
            })?;
            request.headers_mut().insert(name, value);
        }
        if let Some(body) = &body {
            request.headers_mut().insert(http::header::CONTENT_LENGTH, body.size().into());
        }
        let (sender, pieces) = mpsc::channel(4);
        std::thread::Builder::new().spawn(move || {
            let last = pump(&agent, is_reused, request, body, &sender)
                .map_or_else(Piece::Failed, |()| Piece::End);
            let _ = sender.blocking_send(last);
        })?;
        let mut response = Response {
            status: 0,
            headers: HeaderMap::new(),
            http: self,
            origin,
            abort,
            pieces,
            ended: false,
        };
        if let Piece::Head(status, headers) = response.piece()? {
            response.status = status;
            response.headers = headers;
        }
        Ok(response)
    }
}

fn pump(
    agent: &ureq::Agent,
    is_reused: bool,
    request: http::Request<()>,
    body: Option<Arc<Body>>,
    sender: &mpsc::Sender<Piece>,
) -> Result<(), ureq::Error> {
    let send = || match &body {
        Some(body) => {
            let mut reader = body.reader();
            agent.run(request.clone().map(|()| ureq::SendBody::from_reader(&mut reader)))
        }
        None => agent.run(request.clone()),
    };
    let response = match send() {
        // A host may close a kept connection just as it is used again, as llama-server does. That
        // is no failure.
        Err(ureq::Error::Io(error))
            if is_reused && CLOSED.contains(&error.kind()) && !sender.is_closed() =>
        {
            send()
        }
        response => response,
    };
    let (head, body) = response?.into_parts();
    let mut reader = body.into_reader();
    let mut buffer = vec![0; super::network::READ_SIZE];
    let mut piece = Piece::Head(head.status.as_u16(), head.headers);
    while sender.blocking_send(piece).is_ok() {
        match reader.read(&mut buffer)? {
            0 => break,
            length => piece = Piece::Bytes(buffer[..length].to_vec()),
        }
    }
    Ok(())
}

impl Response<'_> {
    fn piece(&mut self) -> Result<Piece, ModelError> {
        match runtime::wait(self.abort, self.pieces.recv()).ok_or_else(ModelError::aborted)? {
            Some(Piece::Failed(error)) => Err(self.explain(error)),
            Some(Piece::End) | None => {
                self.ended = true;
                Ok(Piece::End)
            }
            Some(piece) => Ok(piece),
        }
    }

    /// The next part of the body, or `None` at its end.
    pub fn chunk(&mut self) -> Result<Option<Vec<u8>>, ModelError> {
        Ok(if let Piece::Bytes(bytes) = self.piece()? { Some(bytes) } else { None })
    }

    pub fn text(&mut self) -> Result<String, ModelError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk()? {
            body.extend(chunk);
            if body.len() as u64 > files::INPUT_LIMIT {
                return Err(files::too_large(files::INPUT_LIMIT).into());
            }
        }
        Ok(text::decode(&body).into_owned())
    }

    /// Reads what follows the end marker, which lets the connection serve the next request.
    pub fn linger(&mut self) {
        let drain = async { while let Some(Piece::Bytes(_)) = self.pieces.recv().await {} };
        let drained =
            runtime::wait(self.abort, async { tokio::time::timeout(LINGER, drain).await });
        self.ended = matches!(drained, Some(Ok(())));
    }

    fn explain(&self, error: ureq::Error) -> ModelError {
        use ureq::Error;
        let origin = &self.origin;
        let is_tls = match &error {
            Error::Io(error) => error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()),
            other => matches!(other, Error::Rustls(_) | Error::Tls(_) | Error::Pem(_)),
        };
        match error {
            _ if is_tls && self.status == 0 => ModelError::new(
                Fault::Fatal,
                format!(
                    "no secure connection to {origin}: {error}. For a private authority, set \
                     `caFile` in settings"
                ),
            ),
            Error::Timeout(ureq::Timeout::PerRead | ureq::Timeout::PerWrite) => {
                let waited = text::elapsed(self.http.network.idle_timeout.unwrap_or_default());
                ModelError::transient(format!("{origin} stalled: it sent nothing for {waited}"))
            }
            Error::Timeout(ureq::Timeout::Connect) => ModelError::transient(format!(
                "cannot reach {origin} within {}",
                text::elapsed(super::network::CONNECT_TIMEOUT)
            )),
            Error::BadUri(_)
            | Error::Http(_)
            | Error::LargeResponseHeader(..)
            | Error::InvalidProxyUrl => {
                ModelError::new(Fault::Fatal, format!("cannot ask {origin}: {error}"))
            }
            _ if self.status == 0 => {
                ModelError::transient(format!("cannot reach {origin}: {error}"))
            }
            _ => ModelError::transient(format!(
                "the connection to {origin} was cut before the reply ended: {error}"
            )),
        }
    }
}

impl Drop for Response<'_> {
    /// Closes the socket of an unfinished exchange, so that the host stops generating and charging.
    fn drop(&mut self) {
        if !self.ended
            && let Some(agent) = self.http.agents.lock().remove(&self.origin)
        {
            agent.shutdown();
        }
    }
}
