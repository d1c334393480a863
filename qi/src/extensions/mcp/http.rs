//! The SDK's streamable HTTP transport, on qi's own HTTP client.

use std::collections::HashMap;
use std::io::{self, Cursor, Read};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::{Sse, SseStream};
use ureq::http::{HeaderName, HeaderValue, Method, Request, Response, Uri};

use crate::base::{files, text};

type Failure = StreamableHttpError<io::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

/// The most that a server may send in one message.
pub const MESSAGE_LIMIT: usize = 64 << 20;

#[derive(Clone)]
pub struct Client {
    pub agent: ureq::Agent,
    /// The user's own.
    pub headers: Vec<(String, String)>,
}

fn failure(message: impl std::fmt::Display) -> Failure {
    StreamableHttpError::Client(io::Error::other(message.to_string()))
}

fn header<'a, T>(response: &'a Response<T>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn is_stream<T>(response: &Response<T>) -> bool {
    header(response, "content-type")
        .is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"))
}

/// Where a redirect leads, if that is on the same origin, as from `/mcp` to `/mcp/`.
fn redirect<T>(from: &str, response: &Response<T>) -> Option<String> {
    let from: Uri = from.parse().ok()?;
    if !matches!(response.status().as_u16(), 307 | 308) {
        return None;
    }
    let to: Uri = header(response, "location")?.parse().ok()?;
    let scheme = from.scheme()?;
    let authority = from.authority()?;
    let path = to.path_and_query()?;
    to.authority()
        .is_none_or(|other| other == authority)
        .then(|| format!("{scheme}://{authority}{path}"))
}

fn events(response: Response<ureq::Body>) -> Events {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(8);
    let mut body = response.into_body().into_with_config().limit(MESSAGE_LIMIT as u64).reader();
    tokio::task::spawn_blocking(move || {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let chunk = body.read(&mut buffer).map(|count| Cursor::new(buffer[..count].to_vec()));
            let is_last = chunk.as_ref().map_or(true, |chunk| chunk.get_ref().is_empty());
            if sender.blocking_send(chunk).is_err() || is_last {
                break;
            }
        }
    });
    SseStream::from_bytes_stream(futures::stream::poll_fn(move |context| {
        receiver.poll_recv(context)
    }))
    .boxed()
}

impl Client {
    async fn send(
        &self,
        method: Method,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        headers: Headers,
        body: Vec<u8>,
    ) -> Result<Response<ureq::Body>, Failure> {
        let client = self.clone();
        let exchange = move || {
            let send = |uri: &str| {
                let mut request = Request::builder()
                    .method(&method)
                    .uri(uri)
                    .header("accept", "application/json, text/event-stream");
                request = client
                    .headers
                    .iter()
                    .fold(request, |request, (name, value)| request.header(name, value));
                request = headers
                    .iter()
                    .fold(request, |request, (name, value)| request.header(name, value));
                request = session
                    .iter()
                    .fold(request, |request, id| request.header("mcp-session-id", &**id));
                match body.is_empty() {
                    true => client.agent.run(request.body(()).map_err(failure)?),
                    false => client.agent.run(
                        request
                            .header("content-type", "application/json")
                            .body(&body[..])
                            .map_err(failure)?,
                    ),
                }
                .map_err(failure)
            };
            let response = send(&uri)?;
            let response = redirect(&uri, &response).map_or(Ok(response), |uri| send(&uri))?;
            match response.status().as_u16() {
                200..300 => Ok(response),
                404 if session.is_some() && method == Method::POST => {
                    Err(StreamableHttpError::SessionExpired)
                }
                400 | 404 | 405 if method == Method::GET => {
                    Err(StreamableHttpError::ServerDoesNotSupportSse)
                }
                401 => Err(failure(
                    "it wants a sign-in (HTTP 401). qi does not speak OAuth; give it a token with \
                     `bearerTokenEnv` or `headers`",
                )),
                status => {
                    let words = files::read_limited(response.into_body().into_reader(), 1 << 16)
                        .unwrap_or_default();
                    Err(failure(format_args!(
                        "HTTP {status} {}",
                        text::one_line(&text::decode(&words), 300)
                    )))
                }
            }
        };
        tokio::task::spawn_blocking(exchange).await?
    }
}

impl StreamableHttpClient for Client {
    type Error = io::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Failure> {
        let response =
            self.send(Method::POST, uri, session, headers, serde_json::to_vec(&message)?).await?;
        let session = header(&response, "mcp-session-id").map(str::to_owned);
        if !matches!(message, ClientJsonRpcMessage::Request(_))
            || matches!(response.status().as_u16(), 202 | 204)
        {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        if is_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(events(response), session));
        }
        let read = || files::read_limited(response.into_body().into_reader(), MESSAGE_LIMIT as u64);
        let body = tokio::task::spawn_blocking(read).await??;
        let reply = serde_json::from_slice(&body).map_err(|_| {
            failure(format_args!(
                "its reply is not MCP: {}",
                text::one_line(&text::decode(&body), 200)
            ))
        })?;
        Ok(StreamableHttpPostResponse::Json(reply, session))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), Failure> {
        self.send(Method::DELETE, uri, Some(session), headers, Vec::new()).await.map(drop)
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        mut headers: Headers,
    ) -> Result<Events, Failure> {
        headers.extend(
            last_event
                .and_then(|id| Some((HeaderName::from_static("last-event-id"), id.parse().ok()?))),
        );
        let response = self.send(Method::GET, uri, session, headers, Vec::new()).await?;
        is_stream(&response)
            .then(|| events(response))
            .ok_or(StreamableHttpError::ServerDoesNotSupportSse)
    }
}
