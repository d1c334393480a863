//! Signing in with a browser: OAuth's authorization code with PKCE.

mod callback;
mod tokens;

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use self::callback::Listener;
use self::tokens::Tokens;
pub use self::tokens::{key, sign_out};
use super::http::Http;
use super::{Body, Network, text};
use crate::base::files::{self, Access};
use crate::base::{Abort, text::one_line};
use crate::config::catalog::{Flow, SignIn};
use crate::config::credentials::{self, is_loopback};
use crate::config::{Config, Provider, document};

const PATIENCE: Duration = Duration::from_secs(600);

const OPENAI_RESOURCE: &str = "https://api.openai.com/v1";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
/// OpenAI's published name for a client that is yet to get an id of its own.
const UNREGISTERED: &str = "dynamic_agent_client";

/// A sign-in that waits for the browser.
pub struct Attempt {
    /// The page that the person has to open.
    pub url: String,
    provider: String,
    service: SignIn,
    verifier: String,
    state: String,
    nonce: String,
    client_id: Option<String>,
    listener: Listener,
    sender: mpsc::Sender<String>,
    answers: mpsc::Receiver<String>,
}

impl Attempt {
    pub fn start(config: &Config, provider: &Provider) -> Result<Self> {
        let name = &provider.name;
        let mut service = provider
            .sign_in
            .clone()
            .with_context(|| format!("`{name}` has no sign-in by browser"))?;
        service.url.truncate(service.url.trim_end_matches('/').len());
        ensure!(
            service.url.starts_with("https://") || is_loopback(&service.url),
            "the sign-in address of `{name}` must start with https://"
        );
        let (verifier, state, nonce) = (random_word()?, random_word()?, random_word()?);
        let (sender, answers) = mpsc::channel();
        // OpenRouter returns no `state`, so there the path is what no other page can guess.
        let (path, expected_state) = match service.flow {
            Flow::OpenRouter => (format!("/callback/{state}"), None),
            Flow::ChatGpt => ("/auth/callback".to_owned(), Some(state.clone())),
        };
        let listener = Listener::start(path, expected_state, sender.clone())?;
        let digest = ring::digest::digest(&ring::digest::SHA256, verifier.as_bytes());
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("code_challenge", &URL_SAFE_NO_PAD.encode(digest));
        query.append_pair("code_challenge_method", "S256");
        let client_id = Tokens::stored(config, name)?.map(|tokens| tokens.client_id);
        let page = match service.flow {
            Flow::OpenRouter => {
                query.append_pair("callback_url", &listener.url);
                "/auth"
            }
            Flow::ChatGpt => {
                query.extend_pairs([
                    ("response_type", "code"),
                    ("client_id", client_id.as_deref().unwrap_or(UNREGISTERED)),
                    ("redirect_uri", &listener.url),
                    ("resource", OPENAI_RESOURCE),
                    (
                        "scope",
                        &format!(
                            "openid profile email offline_access resource.invoke {PLAN_SCOPE}"
                        ),
                    ),
                    ("state", &state),
                    ("nonce", &nonce),
                    ("ext_agent_host_id", &installation_id(config)?),
                ]);
                if client_id.is_none() {
                    query.append_pair("agent_name_hint", "qi");
                }
                "/api/accounts/authorize"
            }
        };
        let url = format!("{}{page}?{}", service.url, query.finish());
        let provider = name.clone();
        Ok(Self {
            url,
            provider,
            service,
            verifier,
            state,
            nonce,
            client_id,
            listener,
            sender,
            answers,
        })
    }

    /// Shows the page, if this machine is the one with the screen.
    pub fn open_browser(&self, config: &Config) {
        let has = |name| config.env.get(name).is_some();
        let has_screen = !cfg!(target_os = "linux") || has("DISPLAY") || has("WAYLAND_DISPLAY");
        if has_screen && !has("SSH_CONNECTION") {
            let _ = open::that_detached(&self.url);
        }
    }

    /// Takes the address that the browser ended at, or the code alone. Over SSH the browser cannot
    /// reach qi, so the person brings it.
    pub fn paste_box(&self) -> mpsc::Sender<String> {
        self.sender.clone()
    }

    /// Waits for the code, trades it for a key or tokens, and stores those.
    pub fn finish(self, config: &Config, abort: &Abort) -> Result<()> {
        let answer = self.wait(abort)?;
        let fields = self.read_answer(&answer)?;
        let code = fields.get("code").context("that address holds no code")?;
        match self.service.flow {
            Flow::OpenRouter => self.fetch_key(config, code, abort),
            Flow::ChatGpt => {
                let client_id = fields.get("client_id").or(self.client_id.as_ref());
                let client_id = client_id.context("paste the whole address, not the code alone")?;
                self.fetch_tokens(config, code, client_id, abort)
            }
        }
    }

    fn wait(&self, abort: &Abort) -> Result<String> {
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            ensure!(!abort.is_cancelled(), "the sign-in was cancelled");
            if let Ok(answer) = self.answers.recv_timeout(Duration::from_millis(100)) {
                return Ok(answer);
            }
        }
        bail!("nobody signed in within {} minutes", PATIENCE.as_secs() / 60)
    }

    fn read_answer(&self, answer: &str) -> Result<HashMap<String, String>> {
        let answer = answer.trim();
        if !answer.contains('?') {
            return Ok(HashMap::from([("code".to_owned(), answer.to_owned())]));
        }
        let fields = query_fields(answer);
        let is_ours = match self.service.flow {
            Flow::OpenRouter => answer.contains(&self.state),
            Flow::ChatGpt => fields.get("state") == Some(&self.state),
        };
        ensure!(is_ours, "that address is not the end of this sign-in; start again");
        if let Some(error) = fields.get("error") {
            let cause = fields.get("error_description").unwrap_or(error);
            bail!("the sign-in was refused: {}", one_line(cause, 300));
        }
        Ok(fields)
    }

    fn fetch_key(&self, config: &Config, code: &str, abort: &Abort) -> Result<()> {
        let body =
            json!({"code": code, "code_verifier": self.verifier, "code_challenge_method": "S256"});
        let url = format!("{}/api/v1/auth/keys", self.service.url);
        let reply = post(config, &url, "application/json", body.to_string(), abort)?;
        credentials::save(&config.paths, &self.provider, Some(text(&reply["key"]))).map(drop)
    }

    fn fetch_tokens(
        &self,
        config: &Config,
        code: &str,
        client_id: &str,
        abort: &Abort,
    ) -> Result<()> {
        let endpoints = format!("{}/api/accounts/oauth", self.service.url);
        let mut tokens = Tokens {
            client_id: client_id.to_owned(),
            token_url: format!("{endpoints}/token"),
            revoke_url: Some(format!("{endpoints}/revoke")),
            resource: OPENAI_RESOURCE.to_owned(),
            ..Tokens::default()
        };
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.listener.url),
        ];
        let reply = tokens.obtain(config, &grant, abort)?;
        ensure!(
            text(&reply["scope"]).split(' ').any(|scope| scope == PLAN_SCOPE),
            "the account did not allow the use of its ChatGPT plan"
        );
        self.check_identity(text(&reply["id_token"]), client_id)?;
        tokens.store(config, &self.provider)
    }

    /// The token came straight from the issuer over TLS, which OpenID Connect lets stand in for a
    /// check of its signature.
    fn check_identity(&self, id_token: &str, client_id: &str) -> Result<()> {
        let payload = id_token.split('.').nth(1).and_then(|part| URL_SAFE_NO_PAD.decode(part).ok());
        let claims: Value = payload
            .and_then(|payload| serde_json::from_slice(&payload).ok())
            .context("the server sent no ID token that can be read")?;
        let audience = &claims["aud"];
        let checks = [
            ("issuer", text(&claims["iss"]).trim_end_matches('/') == self.service.url),
            (
                "audience",
                *audience == *client_id || super::items(audience).contains(&json!(client_id)),
            ),
            ("nonce", claims["nonce"] == self.nonce),
            ("expiry", claims["exp"].as_i64() > Some(jiff::Timestamp::now().as_second())),
        ];
        match checks.iter().find(|(_, holds)| !holds) {
            Some((claim, _)) => bail!("the ID token has the wrong {claim}"),
            None => Ok(()),
        }
    }
}

fn query_fields(address: &str) -> HashMap<String, String> {
    let query = address.split(['?', '#']).nth(1).unwrap_or_default();
    form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes)
        .map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(bytes)
}

fn random_word() -> Result<String> {
    Ok(URL_SAFE_NO_PAD.encode(random_bytes::<32>()?))
}

/// OpenAI wants each installation to keep one name, also after a sign-out.
fn installation_id(config: &Config) -> Result<String> {
    files::create_private_dir(&config.paths.agent)?;
    document::edit(&config.paths.agent.join("installation.json"), Access::OwnerOnly, |draft| {
        if let Some(id) = draft.value()["id"].as_str() {
            return Ok(id.to_owned());
        }
        let id = uuid::Builder::from_random_bytes(random_bytes()?).into_uuid().urn().to_string();
        draft.set(&["id"], &json!(id));
        Ok(id)
    })
}

/// The authorization server has said no, as opposed to being out of reach.
#[derive(Debug)]
struct Refused(String);

impl std::fmt::Display for Refused {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Refused {}

fn post(config: &Config, url: &str, kind: &str, body: String, abort: &Abort) -> Result<Value> {
    let http = Http::new(Arc::new(Network::new(config)));
    let headers = vec![("content-type".to_owned(), kind.to_owned())];
    let mut response = http.send(url, &headers, Some(Body::from(body.into_bytes())), abort)?;
    let reply: Value = response.text()?.parse().unwrap_or_default();
    let causes = [&reply["error_description"], &reply["error"]["message"], &reply["error"]];
    let cause =
        one_line(causes.iter().find_map(|cause| cause.as_str()).unwrap_or("no reason given"), 300);
    let message = format!("{url} answered {}: {cause}", response.status);
    match response.status {
        ..300 => Ok(reply),
        400..=403 => Err(Refused(message).into()),
        _ => bail!(message),
    }
}
