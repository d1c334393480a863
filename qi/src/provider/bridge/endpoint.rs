//! The MCP server that holds qi's tools for one session: HTTP on loopback, one request to a
//! connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::pending_calls::PendingCalls;
use super::{HOST, feed};
use crate::base::files::INPUT_LIMIT;
use crate::base::rpc;
use crate::message::ToolSpec;
use crate::provider::text;

/// The newest first.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const HEAD_LIMIT: u64 = 32 << 10;
const SOCKET_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a held call's connection is checked for a caller that has left.
const WATCH_EVERY: Duration = Duration::from_millis(50);
/// How long an agent gets to list the tools again after it is told of a change.
const RELIST_LIMIT: Duration = Duration::from_secs(2);

/// Stops listening when dropped.
pub struct Endpoint {
    address: SocketAddr,
    server: Arc<Server>,
}

struct Server {
    authorization: String,
    pending_calls: Arc<PendingCalls>,
    served: Mutex<ServedTools>,
    listed: Condvar,
}

#[derive(Default)]
struct ServedTools {
    tools: Vec<Value>,
    /// What the agent believes the tools to be; `None` until it has asked.
    known: Option<Vec<Value>>,
    /// The agent's open stream for notifications.
    stream: Option<TcpStream>,
    is_closed: bool,
}

fn describe(tools: &[&ToolSpec]) -> Vec<Value> {
    let entry = |tool: &&ToolSpec| {
        json!({
            "name": tool.name,
            "description": tool.description,
            "inputSchema": tool.parameters,
        })
    };
    let mut entries: Vec<_> = tools.iter().map(entry).collect();
    entries.sort_by(|a, b| text(&a["name"]).cmp(text(&b["name"])));
    entries
}

impl Endpoint {
    pub fn open(pending_calls: Arc<PendingCalls>, tools: &[&ToolSpec]) -> io::Result<Self> {
        let random = ring::rand::generate(&ring::rand::SystemRandom::new());
        let random: [u8; 16] =
            random.map_err(|_| io::Error::other("the system gave no random bytes"))?.expose();
        let authorization = format!("Bearer {:032x}", u128::from_le_bytes(random));
        let served = Mutex::new(ServedTools { tools: describe(tools), ..ServedTools::default() });
        let server =
            Arc::new(Server { authorization, pending_calls, served, listed: Condvar::new() });
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let endpoint = Self { address: listener.local_addr()?, server: server.clone() };
        std::thread::Builder::new().spawn(move || {
            for stream in listener.incoming().take_while(|_| !server.served.lock().is_closed) {
                let server = server.clone();
                // The agent sees a connection that fails, and reports it.
                if stream
                    .and_then(|stream| {
                        std::thread::Builder::new().spawn(move || server.serve(&stream))
                    })
                    .is_err()
                {
                    std::thread::sleep(WATCH_EVERY);
                }
            }
        })?;
        Ok(endpoint)
    }

    /// The entry for `mcpServers`.
    pub fn declaration(&self) -> Value {
        let headers = [json!({"name": "Authorization", "value": self.server.authorization})];
        json!({
            "type": "http",
            "name": HOST,
            "url": format!("http://{}/mcp", self.address),
            "headers": headers,
        })
    }

    /// Offers these tools from now on. Returns false if the agent goes on believing in others.
    pub fn offer(&self, tools: &[&ToolSpec]) -> bool {
        let is_behind = |served: &mut ServedTools| {
            served.known.as_ref().is_some_and(|known| *known != served.tools)
        };
        let mut served = self.server.served.lock();
        served.tools = describe(tools);
        let notice = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
        let tell = |stream: &mut TcpStream| {
            stream.write_all(format!("data: {notice}\n\n").as_bytes()).is_ok()
        };
        if is_behind(&mut served) && served.stream.as_mut().is_some_and(tell) {
            self.server.listed.wait_while_for(&mut served, is_behind, RELIST_LIMIT);
        }
        !is_behind(&mut served)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        *self.server.served.lock() = ServedTools { is_closed: true, ..ServedTools::default() };
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect_timeout(&self.address, Duration::from_secs(1));
    }
}

impl Server {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_read_timeout(Some(SOCKET_TIMEOUT))?;
        stream.set_write_timeout(Some(SOCKET_TIMEOUT))?;
        let mut input = BufReader::new(stream);
        let mut head = Vec::new();
        let mut limited = input.by_ref().take(HEAD_LIMIT);
        while !head.ends_with(b"\r\n\r\n") && limited.read_until(b'\n', &mut head)? > 0 {}
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if !request.parse(&head).is_ok_and(|status| status.is_complete()) {
            return respond(stream, "400 Bad Request", "");
        }
        let header = |name: &str| {
            request
                .headers
                .iter()
                .find(|header| header.name.eq_ignore_ascii_case(name))
                .map(|header| header.value)
        };
        // Only a web page sends an origin, and none has business here.
        if header("origin").is_some() {
            return respond(stream, "403 Forbidden", "");
        }
        // Comparing digests takes a time that says nothing of the token.
        let given = digest(&SHA256, header("authorization").unwrap_or_default());
        if given.as_ref() != digest(&SHA256, self.authorization.as_bytes()).as_ref() {
            return respond(stream, "401 Unauthorized", "");
        }
        let length = header("content-length")
            .and_then(|length| str::from_utf8(length).ok()?.trim().parse().ok());
        match (request.method, length) {
            (Some("GET"), _) => {
                let mut served = self.served.lock();
                served.stream = Some(stream.try_clone()?);
                stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
            }
            (Some("POST"), Some(length @ ..=INPUT_LIMIT)) => {
                match serde_json::from_reader(input.take(length)) {
                    Ok(message @ Value::Object(_)) => match self.answer(message, stream) {
                        Some(answer) => respond(stream, "200 OK", &answer.to_string()),
                        None => respond(stream, "202 Accepted", ""),
                    },
                    _ => respond(stream, "400 Bad Request", ""),
                }
            }
            (Some("POST"), Some(_)) => respond(stream, "413 Content Too Large", ""),
            (Some("POST"), None) => respond(stream, "411 Length Required", ""),
            _ => respond(stream, "405 Method Not Allowed", ""),
        }
    }

    fn answer(&self, message: Value, stream: &TcpStream) -> Option<Value> {
        let method = message["method"].as_str()?;
        let params = &message["params"];
        if method == "notifications/cancelled" {
            self.pending_calls.withdraw(&params["requestId"]);
        }
        let id = message.get("id")?;
        let result = match method {
            "initialize" => json!({
                "protocolVersion": VERSIONS.iter().find(|known| params["protocolVersion"] == **known).unwrap_or(&VERSIONS[0]),
                "capabilities": {"tools": {"listChanged": true}},
                "serverInfo": {"name": HOST, "version": env!("CARGO_PKG_VERSION")},
            }),
            "ping" => json!({}),
            "tools/list" => {
                let mut served = self.served.lock();
                served.known = Some(served.tools.clone());
                self.listed.notify_all();
                json!({"tools": served.tools})
            }
            "tools/call" => self.call(id, params, stream),
            _ => {
                let error = rpc::Error::new(
                    rpc::Error::NO_METHOD,
                    format_args!("{HOST} has no method `{method}`"),
                );
                return Some(json!({"jsonrpc": "2.0", "id": id, "error": error}));
            }
        };
        Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
    }

    /// Waits for qi's result. Even an unknown tool goes to qi, whose answer names the right ones.
    fn call(&self, request_id: &Value, params: &Value, stream: &TcpStream) -> Value {
        let Some(held) =
            self.pending_calls.hold(request_id, text(&params["name"]), params["arguments"].clone())
        else {
            return feed::mcp_notice(feed::NOT_RUN);
        };
        let started = Instant::now();
        loop {
            match held.result.recv_timeout(WATCH_EVERY) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Disconnected) => return feed::mcp_notice(feed::DEFERRED),
                Err(_) if started.elapsed() >= held.limit || has_left(stream) => {
                    self.pending_calls.give_up(&held.id)
                }
                Err(_) => {}
            }
        }
    }
}

fn has_left(stream: &TcpStream) -> bool {
    let peeked = stream.set_nonblocking(true).and_then(|()| stream.peek(&mut [0]));
    let _ = stream.set_nonblocking(false);
    peeked.map_or_else(|error| error.kind() != io::ErrorKind::WouldBlock, |length| length == 0)
}

fn respond(mut stream: &TcpStream, status: &str, body: &str) -> io::Result<()> {
    let head = format!(
        "content-type: application/json\r\ncontent-length: {}\r\nconnection: close",
        body.len()
    );
    stream.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes())?;
    // Closing with input unread would reset the connection, and could lose the response.
    stream.shutdown(std::net::Shutdown::Write)?;
    io::copy(&mut stream.take(INPUT_LIMIT), &mut io::sink()).map(drop)
}
