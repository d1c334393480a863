//! A scripted model host on loopback.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use super::{Reply, rules, wait_for, wire};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: String,
    pub json: Value,
    /// Which connection carried it, counted from 0.
    pub connection: usize,
}

/// These read a Chat Completions body.
impl Request {
    pub fn messages(&self) -> &[Value] {
        self.json["messages"].as_array().unwrap()
    }

    /// The text of each message of one role.
    pub fn texts(&self, role: &str) -> Vec<&str> {
        let own = self.messages().iter().filter(|message| message["role"] == role);
        own.map(|message| {
            message["content"].as_str().or(message["content"][0]["text"].as_str()).unwrap()
        })
        .collect()
    }

    pub fn system(&self) -> &str {
        self.texts("system")[0]
    }

    pub fn last_prompt(&self) -> &str {
        self.texts("user").pop().unwrap()
    }

    pub fn last_tool_result(&self) -> &str {
        self.texts("tool").pop().unwrap()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.json["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].as_str().unwrap())
            .collect()
    }
}

type Script = Arc<dyn Fn(&Request) -> Option<Reply> + Send + Sync>;

#[derive(Default)]
struct State {
    script: Option<Script>,
    queue: VecDeque<Reply>,
    requests: Vec<Request>,
    faults: Vec<String>,
    hang_ups: usize,
}

pub struct Provider {
    /// Such as `http://127.0.0.1:4000`, with no path.
    pub origin: String,
    state: Arc<Mutex<State>>,
    stopped: Arc<AtomicBool>,
}

impl Provider {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let provider = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
            stopped: Arc::default(),
        };
        let state = provider.state.clone();
        let stopped = provider.stopped.clone();
        std::thread::spawn(move || {
            for (connection, stream) in listener
                .incoming()
                .flatten()
                .take_while(|_| !stopped.load(Ordering::SeqCst))
                .enumerate()
            {
                let state = state.clone();
                std::thread::spawn(move || serve(&stream, connection, &state));
            }
        });
        provider
    }

    /// Queues replies, one for each request. A request with none left fails the test.
    pub fn play(&self, replies: impl IntoIterator<Item = Reply>) {
        self.state.lock().queue.extend(replies);
    }

    /// Answers requests ahead of the queue, which gets those for which `script` returns `None`.
    pub fn answer_with(&self, script: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) {
        self.state.lock().script = Some(Arc::new(script));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }

    /// The request of this index, once it has come.
    #[track_caller]
    pub fn request(&self, index: usize) -> Request {
        wait_for(&format!("request {index}"), || self.state.lock().requests.len() > index);
        self.state.lock().requests[index].clone()
    }

    /// How many held replies qi has closed the connection on.
    pub fn hang_ups(&self) -> usize {
        self.state.lock().hang_ups
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.origin.trim_start_matches("http://"));
        let faults = std::mem::take(&mut self.state.lock().faults);
        assert!(
            faults.is_empty() || std::thread::panicking(),
            "the provider refused requests: {faults:#?}"
        );
    }
}

fn read_request(reader: &mut impl BufRead, connection: usize) -> io::Result<Request> {
    let head: Vec<_> =
        reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head
        .first()
        .and_then(|line| line.split(' ').nth(1))
        .ok_or(io::ErrorKind::UnexpectedEof)?
        .to_owned();
    let headers = head[1..].iter().filter_map(|line| line.split_once(':'));
    let headers: HashMap<_, _> =
        headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let body = String::from_utf8(body).unwrap();
    Ok(Request { path, headers, json: body.parse().unwrap_or_default(), body, connection })
}

fn choose(request: &Request, state: &Mutex<State>) -> (Reply, usize) {
    let script = state.lock().script.clone();
    let scripted = rules::check(request).map(|()| script.and_then(|script| script(request)));
    let state = &mut *state.lock();
    let reply = scripted.and_then(|reply| {
        reply.or_else(|| state.queue.pop_front()).ok_or("no reply is left".into())
    });
    state.requests.push(request.clone());
    let reply = reply.unwrap_or_else(|fault| {
        state.faults.push(format!("request {}: {fault}", state.requests.len() - 1));
        Reply::fail(400, &fault)
    });
    (reply, state.requests.len())
}

fn serve(mut stream: &TcpStream, connection: usize, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    let chunk = |text: &str| {
        if text.is_empty() { String::new() } else { format!("{:x}\r\n{text}\r\n", text.len()) }
    };
    loop {
        let request = read_request(&mut reader, connection)?;
        let (reply, serial) = choose(&request, state);
        let (content, ending) = reply
            .body
            .clone()
            .map_or_else(|| wire::encode(&request, &reply, serial), |body| (body, String::new()));
        let headers: String =
            reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let status = reply.status.unwrap_or(200);
        stream.write_all(
            format!(
                "HTTP/1.1 {status} Scripted\r\ntransfer-encoding: chunked\r\n{headers}\r\n{}",
                chunk(&content)
            )
            .as_bytes(),
        )?;
        stream.set_read_timeout(Some(Duration::from_millis(2)))?;
        while reply.gate.as_ref().is_some_and(|gate| !gate.is_open()) {
            if !stream.read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            {
                state.lock().hang_ups += 1;
                return Ok(());
            }
        }
        stream.set_read_timeout(None)?;
        if reply.cut {
            return Ok(());
        }
        stream.write_all(format!("{}0\r\n\r\n", chunk(&ending)).as_bytes())?;
    }
}
