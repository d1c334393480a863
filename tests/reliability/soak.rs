//! One process, many turns, steady faults: memory, descriptors, threads and children must not pile
//! up.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use qi::internal::files::children;
use serde_json::{Value, json};

use super::binary;
use crate::support::{PATIENCE, Reply, Request, Running, World, wait_for};

const SAMPLES: usize = 100;
const STALL: &str = "Stalling.";
const MEASURES: [&str; 4] = ["KiB of memory", "descriptors", "threads", "children"];

/// The model's side of a soak. It takes its samples while qi waits for a reply.
#[derive(Default)]
struct Script {
    pid: u32,
    length: usize,
    /// Whether the turns are spread over many prompts, some of which stall until they are
    /// cancelled.
    is_chat: bool,
    requests: usize,
    turns: usize,
    faults: usize,
    since_summary: u64,
    samples: Vec<[usize; 4]>,
}

impl Script {
    fn answer(&mut self, request: &Request) -> Reply {
        self.requests += 1;
        let is_summary = request.system().starts_with("You write summaries");
        if self.requests.is_multiple_of(7) {
            self.faults += 1;
            return match self.faults % 6 {
                0 => Reply::fail(429, "Slow down").with_header("retry-after-ms", "1"),
                1 => Reply { cut: true, ..Reply::bash("touch cut") },
                2 => Reply::raw(200, "data: {\"choices\": [{\"del\n\n"),
                3 => Reply::events([json!({"error": {"code": 502, "message": "Busy"}})]),
                4 if !is_summary && self.since_summary > 15 => {
                    Reply::fail(400, "context_length_exceeded")
                }
                _ => Reply::fail(503, "Busy"),
            };
        }
        if is_summary {
            self.since_summary = 0;
            return Reply::say("So far, so good.");
        }
        self.turns += 1;
        self.since_summary += 1;
        if self.turns.is_multiple_of(self.length / SAMPLES) {
            self.samples.push(measure(self.pid));
        }
        Reply { prompt_tokens: Some(self.since_summary * 4000), ..self.turn() }
    }

    fn turn(&self) -> Reply {
        let turn = self.turns;
        match turn % 10 {
            _ if turn >= self.length => Reply::say("Done."),
            0 if self.is_chat && turn.is_multiple_of(30) => Reply::say(STALL).stall(),
            0 if self.is_chat => Reply::say("Done."),
            1 => {
                Reply::call("write", json!({"path": "notes", "content": format!("turn {turn}\n")}))
            }
            2 => Reply::call(
                "edit",
                json!({"path": "notes", "old_text": "turn", "new_text": "step"}),
            ),
            3 => Reply::call("grep", json!({"pattern": "step"}))
                .and_call("read", json!({"path": "gone"})),
            4 => Reply::bash("echo failing >&2; exit 3"),
            5 => Reply::call("bash", json!({"command": "true", "background": true})),
            6 => Reply::bash("kill -9 $$"),
            7 if turn % 100 == 7 => Reply::bash("seq 20000"),
            8 => Reply::call("no_such_tool", json!({})),
            _ => Reply::call("read", json!({"path": "notes"})).thinking("Once more."),
        }
    }
}

/// The [`MEASURES`] of a process. Memory leaves out the program's own code, and children include
/// zombies.
fn measure(pid: u32) -> [usize; 4] {
    let field = |status: &str, name: &str| -> Option<usize> {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name))?
            .trim_end_matches("kB")
            .trim()
            .parse()
            .ok()
    };
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let others = children("/proc".as_ref())
        .into_iter()
        .flat_map(|path| std::fs::read_to_string(path.join("status")));
    [
        field(&status, "RssAnon:").unwrap(),
        children(format!("/proc/{pid}/fd").as_ref()).len(),
        field(&status, "Threads:").unwrap(),
        others.filter(|status| field(status, "PPid:") == Some(pid as usize)).count(),
    ]
}

fn prepare(is_chat: bool) -> (World, Arc<Mutex<Script>>) {
    let length =
        std::env::var("QI_SOAK_TURNS").map_or(300, |turns| turns.parse().unwrap()).max(SAMPLES);
    let world = World::new();
    let script = Arc::new(Mutex::new(Script { length, is_chat, ..Script::default() }));
    world.mock(json!({"models": [{"id": "m", "contextWindow": 100_000}]}));
    world.settings(json!({"compaction": {"keepRecentTokens": 100}}));
    let shared = script.clone();
    world.provider.answer_with(move |request| Some(shared.lock().answer(request)));
    (world, script)
}

fn check(world: &World, script: &Script) {
    let session = world.session();
    let compactions = session.iter().filter(|entry| entry["type"] == "compaction").count();
    let replies = session.iter().filter(|entry| entry["role"] == "assistant").count();
    let Script { turns, faults, samples, .. } = script;
    let mut report = format!("{turns} turns, {faults} faults, {compactions} compactions\n");
    // What comes and goes only adds to a sample, while a leak raises the lowest.
    let floors = [0, 1, 2, 3].map(|measure| {
        let quarters = samples.chunks(samples.len().div_ceil(4));
        let floors = Vec::from_iter(
            quarters.filter_map(|quarter| quarter.iter().map(|sample| sample[measure]).min()),
        );
        let peak = samples.iter().map(|sample| sample[measure]).max().unwrap();
        report +=
            &format!("{}: lowest in each quarter {floors:?}, highest {peak}\n", MEASURES[measure]);
        floors
    });
    #[allow(clippy::print_stderr, reason = "the harness shows it on failure, or with --nocapture")]
    {
        eprintln!("{report}");
    }
    assert!(
        replies == *turns && compactions >= turns / 50 && !world.work.join("cut").exists(),
        "{replies} replies"
    );
    // A session keeps an index of its entries, of a few hundred bytes a turn.
    let allowances = [2048 + turns / 4, 2, 2, 0];
    for ((floors, allowance), name) in floors.iter().zip(allowances).zip(MEASURES) {
        assert!(floors[3] <= floors[1] + allowance, "{name} grew");
    }
}

#[test]
fn one_long_headless_run_stays_flat() {
    let (world, script) = prepare(false);
    let mut starting = script.lock();
    let mut running = Running::new(&mut world.command_for(binary(), &["--mode", "json", "go"]));
    starting.pid = running.child.id();
    let length = starting.length;
    drop(starting);
    for turn in 1..=length {
        wait_for("a turn", || {
            script.lock().turns >= turn || running.child.try_wait().unwrap().is_some()
        });
    }
    running.finish().ok();
    check(&world, &script.lock());
}

#[test]
fn an_editors_session_of_many_prompts_stays_flat() {
    let (world, script) = prepare(true);
    let (reader, writer) = std::io::pipe().unwrap();
    let mut running = Running::new(
        world.command_for(binary(), &["--mode", "acp"]).stdin(Stdio::piped()).stdout(writer),
    );
    script.lock().pid = running.child.id();
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(reader).lines().map_while(Result::ok).try_for_each(|l| sender.send(l))
    });
    let mut stdin = running.child.stdin.take().unwrap();
    let mut call = move |method: &str, params: Value| {
        writeln!(
            stdin,
            "{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
        .unwrap();
        loop {
            let message: Value = lines.recv_timeout(PATIENCE).unwrap().parse().unwrap();
            if message["params"]["update"]["content"]["text"] == STALL {
                writeln!(
                    stdin,
                    "{}",
                    json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params})
                )
                .unwrap();
            } else if message["method"].is_null() {
                return message.get("result").unwrap_or_else(|| panic!("{message}")).clone();
            }
        }
    };
    call("initialize", json!({"protocolVersion": 1}));
    let session =
        call("session/new", json!({"cwd": world.work, "mcpServers": []}))["sessionId"].take();
    let length = script.lock().length;
    while script.lock().turns < length {
        call(
            "session/prompt",
            json!({"sessionId": session, "prompt": [{"type": "text", "text": "Go on."}]}),
        );
    }
    drop(call);
    running.finish().ok();
    check(&world, &script.lock());
}
