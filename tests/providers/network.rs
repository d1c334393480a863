//! Private authorities, proxies, redirects, and where keys may go.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::KEY;
use crate::support::{Provider, Reply, World, assert_contains};

/// A reserved name, which only the test's proxy is ever given.
const FAR_HOST: &str = "models.invalid";

/// Serves each connection to a new loopback port, and returns the address.
fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let serve = Arc::new(serve);
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for (stream, serve) in listener.incoming().flatten().zip(std::iter::repeat(serve)) {
            std::thread::spawn(move || serve(stream));
        }
    });
    address
}

fn read_head(reader: &mut impl BufRead) -> Vec<String> {
    reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

/// A host that says `Secure.` under a certificate for `name`. Its authority is written to `ca.pem`.
fn tls_host(world: &World, name: &str) -> String {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    world.write(world.agent.join("ca.pem"), authority.pem());
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    #[allow(deprecated, reason = "ring is the only provider in this build")]
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    );
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = key.serialize_der().try_into().unwrap();
    let config = Arc::new(config.with_single_cert(vec![certificate.der().clone()], key).unwrap());
    listen(move |stream| {
        let session = rustls::ServerConnection::new(config.clone()).unwrap();
        let mut stream = BufReader::new(rustls::StreamOwned::new(session, stream));
        answer(&mut stream, |_| json!({"content": "Secure."}))
    })
}

/// Answers one request with the delta that `reply` makes of its body.
fn answer(
    stream: &mut BufReader<impl Read + Write>,
    reply: impl Fn(&str) -> Value,
) -> io::Result<()> {
    let length = read_head(stream)
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let request =
        io::read_to_string(stream.by_ref().take(length.ok_or(io::ErrorKind::UnexpectedEof)?))?;
    let body = format!(
        "data: {}\n\n",
        json!({"choices": [{"delta": reply(&request), "finish_reason": "stop"}]})
    );
    write!(stream.get_mut(), "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
    stream.get_mut().flush()
}

/// Leads every request to one address, whatever host it names.
struct Proxy {
    address: String,
    heads: Arc<Mutex<Vec<Vec<String>>>>,
}

impl Proxy {
    fn to(target: &str) -> Self {
        let target = target.trim_start_matches("http://").to_owned();
        let heads = Arc::<Mutex<Vec<_>>>::default();
        let log = heads.clone();
        let address = listen(move |mut client| {
            let mut from_client = BufReader::new(client.try_clone()?);
            let head = read_head(&mut from_client);
            log.lock().push(head.clone());
            let mut host = TcpStream::connect(&target)?;
            match head[0].starts_with("CONNECT ") {
                true => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
                false => write!(host, "{}\r\n\r\n", head.join("\r\n"))?,
            }
            let mut from_host = host.try_clone()?;
            std::thread::spawn(move || io::copy(&mut from_host, &mut client));
            io::copy(&mut from_client, &mut host).and(host.shutdown(Shutdown::Both))
        });
        Self { address, heads }
    }

    fn seen(&self) -> String {
        self.heads.lock().concat().join("\n")
    }
}

#[test]
fn a_private_authority_is_refused_until_it_is_named() {
    let world = World::new();
    world.mock(json!({"baseUrl": format!("https://{}/v1", tls_host(&world, "127.0.0.1"))}));
    let refused = world.run(&["--mode", "json", "hi"]).exits(1);
    assert_contains(&refused.stderr, "set `caFile`");
    assert!(refused.events_of("retry").is_empty());
    world.settings(json!({"caFile": "ca.pem"}));
    assert_eq!(world.run(&["-p", "hi"]).ok().stdout, "Secure.\n");
}

#[test]
fn the_system_store_is_found_by_the_usual_variables() {
    for (variable, place) in [("SSL_CERT_FILE", "ca.pem"), ("SSL_CERT_DIR", "")] {
        let world = World::new();
        world.mock(json!({"baseUrl": format!("https://{}/v1", tls_host(&world, "127.0.0.1"))}));
        let path = world.agent.join(place);
        assert_eq!(
            world.with_env(variable, path.to_str().unwrap()).run(&["-p", "hi"]).ok().stdout,
            "Secure.\n"
        );
    }
}

#[test]
fn a_certificate_for_another_name_or_an_unusable_ca_file_is_an_error() {
    let world = World::new();
    world.mock(json!({"baseUrl": format!("https://{}/v1", tls_host(&world, FAR_HOST))}));
    for (file, complaint) in
        [("ca.pem", "not valid for"), ("gone.pem", "cannot read caFile"), ("models.json", "no PEM")]
    {
        world.settings(json!({"caFile": file}));
        assert_contains(&world.run(&["-p", "hi"]).exits(1).stderr, complaint);
    }
}

#[test]
fn https_is_tunnelled_through_a_proxy_that_never_sees_the_key() {
    for variable in ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"] {
        let world = World::new();
        let proxy = Proxy::to(&tls_host(&world, FAR_HOST));
        let world = world.with_env(variable, &format!("http://ann:p%40ss@{}", proxy.address));
        let world = world.with_env("NO_PROXY", "els.invalid, other.invalid,models.invalid:8443");
        world.mock(json!({"baseUrl": format!("https://{FAR_HOST}/v1"), "apiKey": KEY}));
        world.settings(json!({"caFile": "ca.pem"}));
        assert_eq!(world.run(&["-p", "hi"]).ok().stdout, "Secure.\n");
        assert_contains(&proxy.seen(), "CONNECT models.invalid:443");
        // This is `ann:p@ss`.
        assert_contains(&proxy.seen(), "Basic YW5uOnBAc3M=");
        assert!(!proxy.seen().contains(KEY));
    }
}

#[test]
fn plain_http_goes_through_its_own_proxy() {
    let world = World::new();
    let proxy = Proxy::to(&world.provider.origin);
    let other = Proxy::to(&world.provider.origin);
    let world =
        world.with_env("http_proxy", &proxy.address).with_env("HTTPS_PROXY", &other.address);
    world.mock(json!({"baseUrl": format!("http://{FAR_HOST}/v1")}));
    world.provider.play([Reply::say("ok")]);
    world.run(&["-p", "hi"]).ok();
    assert_contains(&proxy.seen(), FAR_HOST);
    assert_eq!(other.seen(), "");
}

#[test]
fn a_socks_proxy_is_given_the_name_to_resolve() {
    let world = World::new();
    let target = world.provider.origin.replace("http://", "");
    let asked = Arc::<Mutex<Vec<u8>>>::default();
    let log = asked.clone();
    let proxy = listen(move |mut client| {
        let mut from_client = client.try_clone()?;
        let mut take = |length: usize| {
            let mut bytes = vec![0; length];
            from_client.read_exact(&mut bytes).map(|()| bytes)
        };
        let methods = take(2)?[1];
        take(methods.into()).and_then(|_| client.write_all(&[5, 0]))?;
        let name_length = take(5)?[4];
        *log.lock() = take(name_length.into())?;
        take(2).and_then(|_| client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]))?;
        let mut host = TcpStream::connect(&target)?;
        let mut from_host = host.try_clone()?;
        std::thread::spawn(move || io::copy(&mut from_host, &mut client));
        io::copy(&mut from_client, &mut host).and(host.shutdown(Shutdown::Both))
    });
    let world = world.with_env("ALL_PROXY", &format!("socks5h://{proxy}"));
    world.mock(json!({"baseUrl": format!("http://{FAR_HOST}/v1")}));
    world.provider.play([Reply::say("ok")]);
    world.run(&["-p", "hi"]).ok();
    assert_eq!(*asked.lock(), FAR_HOST.as_bytes());
}

#[test]
fn loopback_is_never_proxied() {
    for host in ["127.0.0.1", "localhost"] {
        let world = World::new();
        let proxy = Proxy::to(&world.provider.origin);
        let world =
            world.with_env("HTTP_PROXY", &proxy.address).with_env("ALL_PROXY", &proxy.address);
        world.mock(json!({"baseUrl": world.provider.origin.replace("127.0.0.1", host)}));
        world.provider.play([Reply::say("ok")]);
        world.run(&["-p", "hi"]).ok();
        assert_eq!(proxy.seen(), "");
    }
}

/// Doctor chooses the route as a run does but connects nowhere, and an invalid proxy shows when it
/// was chosen.
#[test]
fn no_proxy_exempts_a_host_and_a_bad_proxy_url_is_not_repeated() {
    for (variable, list, exempt) in
        [("NO_PROXY", "a, .invalid", true), ("no_proxy", "*", true), ("NO_PROXY", "a", false)]
    {
        let world = World::new()
            .with_env("HTTPS_PROXY", "gopher://ann:hunter2@ proxy")
            .with_env(variable, list);
        world.mock(json!({"baseUrl": format!("https://{FAR_HOST}/v1")}));
        let report = world.run(&["doctor"]).exits(if exempt { 0 } else { 1 }).stdout;
        assert_eq!(
            (report.contains("not a valid proxy URL"), report.contains("hunter2")),
            (!exempt, false)
        );
    }
}

/// Seen with llama-server.
#[test]
fn a_kept_connection_that_closes_as_it_is_used_costs_no_retry() {
    let host = listen(|stream| {
        let mut stream = BufReader::new(stream);
        answer(&mut stream, |request| match request.contains("tool_call_id") {
            true => json!({"content": "ok"}),
            false => json!({"tool_calls": [{"id": "a", "function": {"name": "ls"}}]}),
        })?;
        stream.fill_buf().map(drop)
    });
    let world = World::new();
    world.mock(json!({"baseUrl": format!("http://{host}")}));
    world.settings(json!({"retry": {"enabled": false}}));
    assert_eq!(world.run(&["-p", "hi"]).ok().stdout, "ok\n");
}

#[test]
fn a_redirect_is_followed_within_the_origin_only() {
    let world = World::new();
    let elsewhere = Provider::start();
    let redirect = |to: &str| Reply::raw(307, "").with_header("location", to);
    let path = "/v2/chat/completions";
    world.provider.play([
        redirect(path),
        redirect(&format!("{}{path}", world.provider.origin)),
        Reply::say("ok"),
    ]);
    world.run(&["--api-key", KEY, "-p", "hi"]).ok();
    let followed = world.provider.request(2);
    assert_eq!((followed.path.as_str(), followed.last_prompt()), (path, "hi"));
    assert_contains(&followed.headers["authorization"], KEY);

    for origin in [&elsewhere.origin, elsewhere.origin.trim_start_matches("http:")] {
        world.provider.play([redirect(&format!("{origin}{path}"))]);
        assert_contains(&world.run(&["-p", "hi"]).exits(1).stderr, "does not follow");
    }
    assert!(elsewhere.requests().is_empty());
    world.provider.answer_with(move |_| Some(redirect(path)));
    assert_contains(&world.run(&["-p", "hi"]).exits(1).stderr, "too many times");
}

#[test]
fn custom_headers_are_resolved_and_have_the_last_word() {
    let world = World::new().with_env("TEAM", "blue");
    let headers =
        json!({"X-Team": "team-$TEAM", "X-Ticket": "!echo 42", "Authorization": "Custom abc"});
    world.mock(json!({"headers": headers, "models": [{"id": "m", "headers": {"X-Model": "m"}}]}));
    world.provider.play([Reply::say("ok")]);
    world.run(&["-p", "hi"]).ok();
    let sent = world.provider.request(0).headers;
    assert_eq!(
        ["x-team", "x-ticket", "authorization", "x-model"].map(|name| &sent[name]),
        ["team-blue", "42", "Custom abc", "m"]
    );
    world.mock(json!({"headers": {"X-Team": "$UNSET"}}));
    assert_contains(&world.run(&["-p", "hi"]).exits(2).stderr, "UNSET is not set");
}

#[test]
fn a_base_url_may_carry_a_query_or_the_end_of_the_path() {
    let cases = [
        (0, "/v1/", "/v1/chat/completions"),
        (0, "/v1/chat/completions", "/v1/chat/completions"),
        (1, "/openai/v1?api-version=preview", "/openai/v1/responses?api-version=preview"),
        (2, "/anthropic", "/anthropic/v1/messages"),
        (3, "/v1beta?tenant=a", "/v1beta/models/m:streamGenerateContent?alt=sse&tenant=a"),
    ];
    for (api, base, path) in cases {
        let world = World::speaking(World::APIS[api]);
        world.mock(json!({"baseUrl": format!("{}{base}", world.provider.origin)}));
        world.provider.play([Reply::say("ok")]);
        world.run(&["-p", "hi"]).ok();
        assert_eq!(world.provider.request(0).path, path);
    }
}

#[test]
fn a_key_that_the_host_repeats_reaches_no_output_or_session() {
    let sources = [
        (json!({"apiKey": KEY}), vec![]),
        (json!({"apiKey": "$MY_KEY"}), vec![]),
        (json!({"apiKey": format!("!echo {KEY}")}), vec![]),
        (json!({"headers": {"api-key": format!("!echo {KEY}")}}), vec![]),
        (json!({}), vec!["--api-key", KEY]),
    ];
    for (provider, flags) in sources {
        let world = World::new().with_env("MY_KEY", KEY);
        world.mock(provider);
        // The key straddles the place where a long message is shortened.
        let long = format!("{}{KEY}", "x".repeat(1980));
        let streamed = |message: &str| Reply::events([json!({"error": {"message": message}})]);
        let garbled = Reply::raw(200, format!("data: {}{KEY}\n\n", "x".repeat(180)));
        world.provider.play([
            Reply::fail(503, &long),
            streamed(&long),
            garbled,
            Reply::fail(401, &format!("Bad key {KEY}")),
        ]);
        let run =
            world.run(&[&flags[..], &["--verbose", "--mode", "json", "hi"]].concat()).exits(1);
        assert_contains(&run.stderr, "Bad key [key hidden by qi]");
        let sessions: String = world.session_files().iter().map(|file| world.read(file)).collect();
        let everything = run.stdout + &run.stderr + &sessions;
        assert!(!everything.contains(&KEY[..12]), "{everything}");
    }
}

#[test]
fn a_mistyped_url_does_not_show_its_password() {
    let world = World::new();
    world.mock(json!({"baseUrl": "htp://me:hunter2@127.0.0.1:1/v1"}));
    let run = world.run(&["-p", "hi"]).exits(1);
    assert!(
        run.stderr.contains("check `baseUrl`") && !run.stderr.contains("hunter2"),
        "{}",
        run.stderr
    );
}

#[test]
fn authorities_that_cannot_be_read_are_not_replaced_by_the_public_ones() {
    let world = World::new().with_env("SSL_CERT_FILE", "gone.pem");
    world.mock(json!({"baseUrl": world.provider.origin.replace("http:", "https:")}));
    assert_contains(
        &world.run(&["-p", "hi"]).exits(1).stderr,
        "SSL_CERT_FILE names no readable PEM certificate",
    );
}
