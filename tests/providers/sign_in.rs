//! Signing in with a browser, against a scripted authorization server.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::{KEY, blank_world, user_file};
use crate::support::{Output, Reply, Running, World, assert_contains, wait_for};

type Fields = HashMap<String, String>;

const SCOPE: &str = "openid chatgpt.tokens.use.direct";

fn fields(query: &str) -> Fields {
    form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

fn world_for(name: &str) -> World {
    let world = blank_world();
    let origin = &world.provider.origin;
    let mut host = qi::internal::catalog::PRESETS[name].host.clone();
    host["baseUrl"] = origin.as_str().into();
    host["signIn"]["url"] = origin.as_str().into();
    world.merge(world.agent.join("models.json"), json!({"providers": {name: host}}));
    world
}

/// Starts a sign-in, and returns it with the query of the page that it shows.
fn start(world: &World, name: &str) -> (Running, Fields) {
    let running =
        Running::new(world.command(&["auth", "login", name, "--browser"]).stdin(Stdio::piped()));
    wait_for("the page", || running.stderr().contains("Paste"));
    let shown = running.stderr();
    let page = shown.lines().find(|line| line.starts_with(&world.provider.origin)).unwrap();
    let query = fields(page.split_once('?').unwrap().1);
    (running, query)
}

fn visit(url: &str) -> String {
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET /{path} HTTP/1.1\r\nhost: {address}\r\n\r\n").unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).unwrap();
    page
}

fn challenge_of(verifier: &str) -> String {
    URL_SAFE_NO_PAD.encode(ring::digest::digest(&ring::digest::SHA256, verifier.as_bytes()))
}

fn tokens(serial: u32, seconds: u32) -> Value {
    json!({
        "access_token": format!("{KEY}-access-{serial}"),
        "refresh_token": format!("{KEY}-refresh-{serial}"),
        "expires_in": seconds,
    })
}

/// Goes through ChatGPT's sign-in as over SSH, where `change` may spoil the claims or the reply.
fn sign_in_to_chatgpt(world: &World, seconds: u32, change: Value) -> (Output, Fields) {
    let (mut running, query) = start(world, "chatgpt");
    let mut claims = json!({
        "iss": world.provider.origin,
        "aud": ["issued"],
        "nonce": query["nonce"],
        "exp": 1u64 << 40,
        "scope": SCOPE,
    });
    qi::internal::document::merge(&mut claims, change);
    let mut reply = tokens(1, seconds);
    reply["scope"] = claims["scope"].clone();
    reply["id_token"] = format!("e30.{}.x", URL_SAFE_NO_PAD.encode(claims.to_string())).into();
    world.provider.play([Reply::raw(200, reply)]);
    let address =
        format!("{}?code=c1&client_id=issued&state={}", query["redirect_uri"], query["state"]);
    writeln!(running.child.stdin.as_mut().unwrap(), "{address}").unwrap();
    (running.finish(), query)
}

#[test]
fn openrouter_gives_a_key_for_the_code_that_the_browser_brings() {
    let world = world_for("openrouter");
    let (running, query) = start(&world, "openrouter");
    let callback = &query["callback_url"];
    assert_contains(
        &visit(&format!("{}/guess?code=evil", callback.rsplit_once('/').unwrap().0)),
        "404",
    );
    world.provider.play([Reply::raw(200, json!({"key": KEY}))]);
    assert_contains(&visit(&format!("{callback}?code=c%2B1")), "200 OK");
    assert!(!running.finish().ok().stderr.contains(KEY));

    let trade = world.provider.request(0);
    assert_eq!((&*trade.path, &trade.json["code"]), ("/api/v1/auth/keys", &json!("c+1")));
    assert_eq!(
        challenge_of(trade.json["code_verifier"].as_str().unwrap()),
        query["code_challenge"]
    );
    assert_eq!(user_file(&world, "auth.json")["openrouter"]["key"], KEY);
}

#[test]
fn a_pasted_address_signs_in_to_chatgpt_and_its_token_runs_a_task() {
    let world = world_for("chatgpt");
    assert_contains(
        &world.run(&["--provider", "chatgpt", "-p", "hi"]).exits(2).stderr,
        "not signed in",
    );
    let (run, query) = sign_in_to_chatgpt(&world, 3600, json!({}));
    run.ok();
    assert_eq!((&*query["client_id"], &*query["agent_name_hint"]), ("dynamic_agent_client", "qi"));
    let trade = fields(&world.provider.request(0).body);
    assert_eq!((&*trade["client_id"], &*trade["code"]), ("issued", "c1"));
    assert_eq!(challenge_of(&trade["code_verifier"]), query["code_challenge"]);
    let mode = std::fs::metadata(world.agent.join("auth.json")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    world.provider.play([Reply::call("ls", json!({})), Reply::say("ok")]);
    world.run(&["-p", "hi"]).ok();
    let sent = world.provider.request(2);
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}-access-1"));
    assert_eq!(
        (sent.json.get("max_output_tokens"), &sent.json["tools"][0]["type"]),
        (None, &json!("namespace"))
    );

    let (_, again) = sign_in_to_chatgpt(&world, 3600, json!({}));
    assert_eq!(
        (&*again["client_id"], &again["ext_agent_host_id"]),
        ("issued", &query["ext_agent_host_id"])
    );

    world.provider.play([Reply::raw(200, "")]);
    world.run(&["auth", "logout", "chatgpt"]).ok();
    assert_eq!(fields(&world.provider.request(4).body)["token"], format!("{KEY}-refresh-1"));
    assert_eq!(user_file(&world, "auth.json"), json!({}));
}

#[test]
fn a_sign_in_that_is_not_ours_or_is_refused_stores_nothing() {
    let world = world_for("chatgpt");
    for (change, cause) in [
        (json!({"nonce": "other"}), "wrong nonce"),
        (json!({"aud": "other"}), "wrong audience"),
        (json!({"iss": "https://other.example"}), "wrong issuer"),
        (json!({"exp": 1}), "wrong expiry"),
        (json!({"scope": "openid"}), "did not allow"),
    ] {
        assert_contains(&sign_in_to_chatgpt(&world, 3600, change).0.exits(1).stderr, cause);
    }
    let (running, query) = start(&world, "chatgpt");
    let callback = &query["redirect_uri"];
    assert_contains(&visit(&format!("{callback}?code=evil&state=guess")), "404");
    visit(&format!("{callback}?error=access_denied&state={}", query["state"]));
    assert_contains(&running.finish().exits(1).stderr, "refused: access_denied");
    assert!(!world.agent.join("auth.json").exists());
}

#[test]
fn runs_that_start_together_renew_a_token_once() {
    let world = world_for("chatgpt");
    sign_in_to_chatgpt(&world, 0, json!({})).0.ok();
    world.provider.answer_with(|request| request.api().map(|_| Reply::say("ok")));
    world.provider.play([Reply::raw(200, tokens(2, 3600))]);
    let runs: Vec<_> = (0..6).map(|_| world.spawn(&["-p", "hi"])).collect();
    for run in runs {
        run.finish().ok();
    }
    let requests = world.provider.requests();
    assert_eq!(fields(&requests[1].body)["refresh_token"], format!("{KEY}-refresh-1"));
    assert!(requests[2..].iter().all(|sent| sent.headers["authorization"].ends_with("access-2")));
    assert_eq!(user_file(&world, "auth.json")["chatgpt"]["refresh"], format!("{KEY}-refresh-2"));
}

#[test]
fn a_failed_renewal_says_whether_to_wait_or_to_sign_in_again() {
    let world = world_for("chatgpt");
    sign_in_to_chatgpt(&world, 0, json!({})).0.ok();
    let before = user_file(&world, "auth.json");
    world.provider.play([Reply::raw(503, ""), Reply::raw(400, json!({"error": "invalid_grant"}))]);
    assert_contains(&world.run(&["-p", "hi"]).exits(75).stderr, "cannot renew");
    assert_contains(&world.run(&["-p", "hi"]).exits(1).stderr, "qi auth login chatgpt");
    assert_eq!(user_file(&world, "auth.json"), before);
}

#[test]
fn another_programs_tokens_are_not_used() {
    let world = blank_world();
    let entry = json!({"type": "oauth", "access": KEY, "refresh": KEY, "expires": 1u64 << 50});
    world.merge(world.agent.join("auth.json"), json!({"anthropic": entry}));
    world.run(&["auth", "check", "--provider", "anthropic"]).exits(1);
}
