//! One request from start to finish, with its retries.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::cures::{self, Refusal};
use super::encoder::Encoder;
use super::http::Http;
use super::local::Server;
use super::quirks::Quirks;
use super::{
    Access, Adapter, Fault, Headers, ModelError, Network, Observer, PartialReply, Request, Retry,
    adapter, history, schemas, sse,
};
use crate::base::{Abort, SurrogateJoiner, runtime, text};
use crate::config::{Api, Secrets, settings};
use crate::message::Assistant;

#[cfg(test)]
mod tests;

/// The most changes that are tried on one request.
const CURE_LIMIT: u32 = 12;
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub struct Client {
    http: Http,
    encoder: Mutex<Encoder>,
    retry: settings::Retry,
    secrets: Arc<Secrets>,
}

/// What one try has shown besides its reply.
#[derive(Default)]
struct Findings {
    /// Which of the optional fields were sent.
    fields: Vec<&'static str>,
    server: Option<Server>,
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
        Self { http: Http::new(network), encoder: Mutex::default(), retry, secrets }
    }

    fn complete(
        &self,
        request: Request<'_>,
        abort: &Abort,
        observer: &mut dyn Observer,
    ) -> Result<Assistant, ModelError> {
        let limit = self.retry.limit();
        let mut attempt = 0;
        let mut cures = 0;
        let mut has_ended_unfinished = false;
        let memory = &self.http.network.quirks;
        let mut quirks = memory.of(request.model);
        loop {
            let mut findings = Findings::default();
            let outcome = with_quirks(request, &quirks.clone(), |sent| {
                let mut error = match self.attempt(sent, &quirks, &mut findings, abort, observer) {
                    Ok(reply) => return Ok(reply),
                    Err(error) => error.censored(&self.secrets),
                };
                let refusal = Refusal {
                    error: &error,
                    sent,
                    stored: request.messages,
                    fields: &findings.fields,
                };
                let cure =
                    (cures < CURE_LIMIT).then(|| cures::find(&refusal, &mut quirks)).flatten();
                if cure.is_none()
                    && (error.fault == Fault::ContextFull || refusal.looks_like_overflow())
                {
                    if let Some(window) = refusal.named_window() {
                        memory.keep_window(request.model, window);
                    }
                    error.fault = Fault::ContextFull;
                }
                Err((error, cure))
            });
            let (mut error, cure) = match outcome {
                // Only a success shows that the changes were the right ones.
                Ok(reply) => {
                    if let Some(server) = findings.server.filter(|_| !quirks.is_local) {
                        quirks.is_local = true;
                        let headers =
                            signed(adapter(request.model.api), request.access, Vec::new());
                        quirks.window =
                            server.window(&self.http, &request, &headers, abort).or(quirks.window);
                    }
                    memory.keep(request.model, quirks);
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let (delay, reason) = match (error.fault, cure) {
                (_, Some(cure)) => {
                    cures += 1;
                    (Duration::ZERO, format!("{error}; going on {cure}"))
                }
                // Once may be a cut stream to which a gateway has added its marker. Twice is how
                // the host ends every reply.
                (Fault::Unfinished, _)
                    if has_ended_unfinished && let Some(reply) = error.partial.take() =>
                {
                    quirks.lasting.no_finish_reason = true;
                    memory.keep(request.model, quirks);
                    return Ok(*reply);
                }
                (Fault::Unfinished, _) => {
                    has_ended_unfinished = true;
                    (Duration::ZERO, error.message)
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
        quirks: &Quirks,
        findings: &mut Findings,
        abort: &Abort,
        observer: &mut dyn Observer,
    ) -> Result<Assistant, ModelError> {
        let adapter = adapter(request.model.api);
        let (mut body, fields) = self.encoder.lock().encode(request, &quirks.lasting.omitted);
        findings.fields = fields;
        let mut headers = vec![("content-type".into(), "application/json".into())];
        headers.extend(adapter.headers(request));
        observer.outgoing(&mut body, &mut headers);
        let headers = signed(adapter, request.access, headers);

        let url = join(&request.access.base_url, &adapter.path(request.model));
        let mut response = self.http.send(&url, &headers, Some(body), abort)?;
        observer.response(response.status, &response.headers);
        findings.server = Server::recognise(request, &response.headers);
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
        draft.may_be_cut = findings.server.is_some();
        let failure =
            read_stream(adapter, self.http.idle_timeout(), || response.chunk(), &mut draft).err();
        if draft.closed && failure.is_none() {
            response.linger();
        }
        draft.conclude(failure)
    }
}

/// Does `work` with the request as this host takes it.
fn with_quirks<T>(
    request: Request<'_>,
    quirks: &Quirks,
    work: impl FnOnce(&Request<'_>) -> T,
) -> T {
    let adapted = quirks.apply(request.model);
    let model = adapted.as_ref().unwrap_or(request.model);
    let mut messages = history::prepare(request.messages, model, quirks);
    let mut system = request.system;
    if quirks.lasting.no_system_role {
        history::open_with(&mut messages, std::mem::take(&mut system));
    }
    let fit = |tool: &&_| schemas::fit_tool(tool, model.api, quirks.lasting.plain_schemas);
    let fitted: Vec<_> = request.tools.iter().map(fit).collect();
    let tools: Vec<_> = fitted
        .iter()
        .zip(request.tools)
        .map(|(fitted, tool)| fitted.as_ref().unwrap_or(tool))
        .collect();
    // Hosted models need no such help, and it would cost them their cache or their thinking.
    let must_call = request.must_call && quirks.is_local && !tools.is_empty();
    // `tool_choice` lets a model talk for ever before its call, or is ignored. A schema binds it.
    let takes_schema = model.api == Api::Completions && !quirks.no_output_schema;
    let call_schema = (must_call && takes_schema).then(|| schemas::of_call(&tools));
    work(&Request {
        model,
        system,
        messages: &messages,
        tools: &tools,
        thinking: request.thinking.filter(|level| !quirks.lasting.refused_levels.contains(level)),
        max_tokens: quirks.cap(request.max_tokens, request.tokens),
        must_call: must_call && call_schema.is_none(),
        cache_key: if quirks.omits("cache_control") { "" } else { request.cache_key },
        schema: call_schema.as_ref().or(request.schema).filter(|_| !quirks.no_output_schema),
        ..request
    })
}

/// Adds the key, and the user's own headers, which have the last word.
pub(super) fn signed(adapter: &dyn Adapter, access: &Access, mut headers: Headers) -> Headers {
    if let Some(key) = &access.key {
        let (name, value) = if access.is_bearer {
            ("authorization", format!("Bearer {key}"))
        } else {
            adapter.key_header(key)
        };
        headers.insert(0, (name.to_owned(), value));
    }
    for (name, value) in &access.headers {
        // The body may rest on qi's own beta features, so the two lists are joined.
        match headers
            .iter_mut()
            .find(|(own, _)| own == "anthropic-beta" && name.eq_ignore_ascii_case(own))
        {
            Some((_, own)) => *own = format!("{own},{value}"),
            None => headers.push((name.clone(), value.clone())),
        }
    }
    headers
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
