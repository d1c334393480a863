//! One request from start to finish, with its retries.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::encoder::Encoder;
use super::http::Http;
use super::{
    Access, Adapter, Fault, Headers, ModelError, Network, Observer, PartialReply, Request, Retry,
    adapter, history, sse,
};
use crate::base::{Abort, SurrogateJoiner, runtime, text};
use crate::config::{Secrets, settings};
use crate::message::Assistant;

#[cfg(test)]
mod tests;

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub struct Client {
    http: Http,
    encoder: Mutex<Encoder>,
    retry: settings::Retry,
    secrets: Arc<Secrets>,
    /// The optional parts that each model's host has refused, which are not sent again.
    refused: Mutex<HashMap<String, Vec<Fault>>>,
}

impl super::ModelSource for Client {
    fn reply(
        &self,
        request: Request<'_>,
        abort: &Abort,
        observer: &mut dyn Observer,
    ) -> Result<Assistant, ModelError> {
        self.complete(request, abort, observer)
    }
}

impl Client {
    pub fn new(network: Arc<Network>, retry: settings::Retry, secrets: Arc<Secrets>) -> Self {
        Self {
            http: Http::new(network),
            encoder: Mutex::default(),
            retry,
            secrets,
            refused: Mutex::default(),
        }
    }

    fn complete(
        &self,
        request: Request<'_>,
        abort: &Abort,
        observer: &mut dyn Observer,
    ) -> Result<Assistant, ModelError> {
        let limit = self.retry.limit();
        let mut attempt = 0;
        let mut refused =
            self.refused.lock().get(&request.model.name()).cloned().unwrap_or_default();
        loop {
            let allowed = |part| !refused.contains(&part);
            let messages = history::prepare(
                request.messages,
                request.model,
                allowed(Fault::RejectedSignature),
            );
            let request = Request {
                messages: &messages,
                thinking: if allowed(Fault::RejectedThinking) { request.thinking } else { None },
                schema: if allowed(Fault::RejectedSchema) { request.schema } else { None },
                ..request
            };
            let mut error = match self.attempt(&request, abort, observer) {
                // Only a success without a part shows that the part was at fault.
                Ok(reply) => {
                    self.refused.lock().insert(request.model.name(), refused);
                    return Ok(reply);
                }
                Err(error) => error.censored(&self.secrets),
            };
            let dropped = match error.fault {
                Fault::RejectedThinking => request.thinking.map(|_| "the thinking parameter"),
                Fault::RejectedSchema => request.schema.map(|_| "the output schema"),
                Fault::RejectedSignature => allowed(error.fault).then_some("earlier thinking"),
                _ => None,
            };
            let (delay, reason) = match (error.fault, dropped) {
                (fault, Some(part)) => {
                    refused.push(fault);
                    (Duration::ZERO, format!("{error}; going on without {part}"))
                }
                // A gateway's error page may come with the status 200, but so does every page at a
                // wrong address.
                (Fault::NotAStream, _) if attempt < limit.min(2) => {
                    attempt += 1;
                    (self.backoff(attempt - 1), error.message)
                }
                (Fault::Transient(asked), _) if attempt < limit => {
                    let delay = asked.unwrap_or_else(|| self.backoff(attempt));
                    if asked.is_some()
                        && delay > Duration::from_millis(self.retry.max_retry_delay_ms)
                    {
                        error.message =
                            format!("{error} (it asks for a wait of {})", text::elapsed(delay));
                        return Err(error);
                    }
                    attempt += 1;
                    (delay, error.message)
                }
                _ => return Err(error),
            };
            observer.retry(Retry { attempt, limit, delay, reason });
            if !runtime::sleep(abort, delay) {
                return Err(ModelError::aborted());
            }
        }
    }

    /// Doubles each time, less up to a quarter so that many runs do not come back together.
    fn backoff(&self, attempt: u32) -> Duration {
        let base = Duration::from_millis(self.retry.base_delay_ms);
        let doubled =
            base.saturating_mul(2u32.saturating_pow(attempt)).min(LONGEST_BACKOFF.max(base));
        doubled.mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    fn attempt(
        &self,
        request: &Request<'_>,
        abort: &Abort,
        observer: &mut dyn Observer,
    ) -> Result<Assistant, ModelError> {
        let adapter = adapter(request.model.api);
        let mut body = self.encoder.lock().encode(request);
        let mut headers = vec![("content-type".into(), "application/json".into())];
        headers.extend(adapter.headers(request));
        observer.outgoing(&mut body, &mut headers);
        let headers = signed(adapter, request.access, headers);

        let url = join(&request.access.base_url, &adapter.path(request.model));
        let mut response = self.http.send(&url, &headers, Some(body), abort)?;
        observer.response(response.status, &response.headers);
        if response.status >= 300 {
            let body = response.text().unwrap_or_default();
            return Err(ModelError::from_response(
                request.model,
                response.status,
                &response.headers,
                &body,
            ));
        }
        let mut draft = PartialReply::new(request.model, observer);
        let failure =
            read_stream(adapter, self.http.idle_timeout(), || response.chunk(), &mut draft).err();
        if draft.closed && failure.is_none() {
            response.linger();
        }
        draft.conclude(failure)
    }
}

/// Adds the key, and the user's own headers, which have the last word.
pub(super) fn signed(adapter: &dyn Adapter, access: &Access, headers: Headers) -> Headers {
    let key = access
        .key
        .as_deref()
        .map(|key| adapter.key_header(key))
        .map(|(name, value)| (name.to_owned(), value));
    key.into_iter().chain(headers).chain(access.headers.iter().cloned()).collect()
}

/// Appends a path to a base URL that may have a query of its own, or already end in the path's
/// `/v1`.
pub(super) fn join(base: &str, path: &str) -> String {
    let (base, query) = base.split_once('?').unwrap_or((base, ""));
    let base = base.trim_end_matches('/');
    let base = base
        .strip_suffix(path)
        .or_else(|| if path.starts_with("/v1/") { base.strip_suffix("/v1") } else { None })
        .unwrap_or(base);
    match query {
        "" => format!("{base}{path}"),
        _ => format!("{base}{path}{}{query}", if path.contains('?') { '&' } else { '?' }),
    }
}

fn read_stream(
    adapter: &dyn Adapter,
    idle_timeout: Option<Duration>,
    mut next: impl FnMut() -> Result<Option<Vec<u8>>, ModelError>,
    draft: &mut PartialReply<'_>,
) -> Result<(), ModelError> {
    let mut parser = sse::Parser::default();
    let mut is_stream = false;
    let mut joiner = SurrogateJoiner::default();
    // Bytes that only keep the connection alive would satisfy the socket's own timeout for ever.
    let waited = Cell::new(Duration::ZERO);
    let mut decode = |data: &str, draft: &mut PartialReply<'_>| {
        is_stream = true;
        if !is_keep_alive(data) {
            waited.set(Duration::ZERO);
        }
        if draft.closed { Ok(()) } else { adapter.decode(&joiner.repair(data), draft) }
    };
    while !draft.closed {
        let asked = Instant::now();
        let chunk = next();
        waited.set(waited.get() + asked.elapsed());
        match chunk {
            Ok(Some(bytes)) => parser.feed(&bytes, &mut |data| decode(data, draft))?,
            Ok(None) => {
                let last = parser.finish(&mut |data| decode(data, draft));
                return match last
                    .and_then(|stray| decode_stray(adapter, stray.trim(), is_stream, draft))
                {
                    Err(_) if draft.finish.is_some() => Ok(()),
                    result => result,
                };
            }
            // Once the reply has said how it ended, only its token count can be lost.
            Err(error) if draft.finish.is_some() && error.fault != Fault::Aborted => break,
            Err(error) => return Err(error),
        }
        if let Some(limit) =
            idle_timeout.filter(|limit| waited.get() > *limit && !parser.is_inside_event())
        {
            let provider = &draft.model.provider;
            let stall = ModelError::transient(format!(
                "{provider} stalled: it sent only keep-alives for {}",
                text::elapsed(limit)
            ));
            return if draft.finish.is_some() { Ok(()) } else { Err(stall) };
        }
        draft.idle()?;
    }
    Ok(())
}

fn is_keep_alive(data: &str) -> bool {
    data.len() < 80
        && (data.trim().len() <= 2
            || ["\"ping\"", "\"keepalive\"", "\"keep_alive\""]
                .iter()
                .any(|word| data.contains(word)))
}

fn decode_stray(
    adapter: &dyn Adapter,
    stray: &str,
    is_stream: bool,
    draft: &mut PartialReply<'_>,
) -> Result<(), ModelError> {
    if stray.starts_with('{') {
        return adapter.decode(stray, draft);
    }
    // A stream can be cut anywhere, even inside the name of its first field.
    if is_stream || ["data", "event"].iter().any(|field| field.starts_with(stray)) {
        return Ok(());
    }
    let provider = &draft.model.provider;
    Err(ModelError::new(
        Fault::NotAStream,
        format!(
            "{provider} did not answer with a model's stream; check `baseUrl` and `api`: {stray}"
        ),
    ))
}
