//! The queue, the abort and the listeners, in one process, against a model that the test drives.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;

use super::local::Local;
use super::models::Route;
use super::{Capabilities, Startup};
use crate::base::{Abort, runtime};
use crate::config::{Config, Environment, Model, Options};
use crate::message::{Assistant, Block, ToolCall};
use crate::protocol::{
    Answer, Command, Content, Delivery, Envelope, Event, Events, Snapshot, Stop, Transport,
};
use crate::provider::{Access, Delta, Fault, ModelError, ModelSource, Observer, Request};
use crate::session::SessionChoice;

/// The last message says what the model does: `hold` waits for the abort, `fail` fails, `$ command`
/// runs a command, and `flood` streams many deltas. Anything else is answered at once.
struct Puppet {
    heard: Mutex<mpsc::Sender<String>>,
}

impl ModelSource for Puppet {
    fn reply(
        &self,
        request: Request<'_>,
        abort: &Abort,
        observer: &mut dyn Observer,
    ) -> Result<Assistant, ModelError> {
        let last = request.messages.last().expect("a request has a message").text();
        let _ = self.heard.lock().send(last.to_string());
        if let Some(command) = last.strip_prefix("$ ") {
            let args = [("command".into(), command.into())].into_iter().collect();
            let call =
                ToolCall { id: "call".into(), name: "bash".into(), args, ..ToolCall::default() };
            return Ok(Assistant { blocks: vec![Block::ToolCall(call)], ..Assistant::default() });
        }
        match &*last {
            "hold" => {
                runtime::block_on(abort.cancelled());
                Err(ModelError::new(Fault::Aborted, "interrupted"))
            }
            "fail" => Err(ModelError::new(Fault::Fatal, "it failed")),
            "flood" => {
                for _ in 0..20_000 {
                    observer.delta(Delta::Text("x"));
                }
                Ok(Assistant::says("x".repeat(20_000)))
            }
            _ => {
                observer.delta(Delta::Text("ok"));
                Ok(Assistant::says("ok"))
            }
        }
    }
}

struct Stage {
    local: Local,
    events: Events,
    heard: mpsc::Receiver<String>,
    folder: tempfile::TempDir,
}

impl Stage {
    fn new(settings: serde_json::Value) -> Self {
        Self::with_capabilities(settings, Capabilities::RPC)
    }

    fn with_capabilities(settings: serde_json::Value, capabilities: Capabilities) -> Self {
        let folder = tempfile::tempdir().expect("there is a temporary folder");
        let mut env = Environment::capture().expect("there is an environment");
        env.cwd = folder.path().join("work");
        env.home = Some(folder.path().join("home"));
        env.set("QI_AGENT_HOME".into(), folder.path().join("agent").into());
        std::fs::create_dir(&env.cwd).expect("the folder can be made");
        let options = Options {
            settings: settings.as_object().cloned().unwrap_or_default(),
            ..Options::default()
        };
        let startup = Startup {
            config: Config::load(Arc::new(env), options).expect("the configuration loads"),
            capabilities,
            extensions: Vec::new(),
            closing: Abort::new(),
            choice: SessionChoice::default(),
            first: None,
        };
        let local = Local::new(startup).expect("the engine can be made");
        let (sender, heard) = mpsc::channel();
        let model = Model { id: "puppet".into(), context_window: 1_000_000, ..Model::default() };
        let source = Arc::new(Puppet { heard: Mutex::new(sender) });
        local.engine.models.stand_in.get_or_init(|| Route {
            model: Arc::new(model),
            access: Access::default(),
            source,
        });
        let events = local.subscribe().events;
        Self { local, events, heard, folder }
    }

    fn prompt(&self, id: u64, text: &str, delivery: Delivery) {
        self.local.send(Command::Prompt {
            id: Some(id.into()),
            text: text.into(),
            attachments: Vec::new(),
            delivery,
        });
    }

    #[track_caller]
    fn next_request(&self) -> String {
        self.heard.recv_timeout(Duration::from_secs(60)).expect("the model is asked")
    }

    /// Reads up to the first event that passes a test.
    fn until(&mut self, is_last: impl Fn(&Event) -> bool) -> Vec<Envelope> {
        let mut read = Vec::new();
        while read.last().is_none_or(|last: &Envelope| !is_last(&last.event)) {
            read.push(self.events.next().expect("the stream goes on"));
        }
        read
    }

    /// Reads until `count` commands are done, and returns how each ended.
    fn endings(&mut self, count: usize) -> HashMap<u64, Stop> {
        let mut endings = HashMap::new();
        while endings.len() < count {
            if let Some(Envelope { event: Event::Done { id: Some(id), stop, .. }, .. }) =
                self.events.next()
            {
                let id = id.as_u64().expect("the ids are numbers");
                assert!(endings.insert(id, stop).is_none(), "command {id} is done twice");
            }
        }
        endings
    }

    fn snapshot(&self) -> Snapshot {
        self.local.subscribe().snapshot
    }
}

fn prompts_of(snapshot: &Snapshot) -> Vec<String> {
    let prompts = snapshot.transcript.items.iter().filter_map(|item| match &item.content {
        Content::User(user) => Some(user.text.to_string()),
        _ => None,
    });
    prompts.collect()
}

#[test]
fn prompts_and_commands_that_come_before_the_start_keep_their_order() {
    let mut stage = Stage::new(json!({}));
    for (id, text) in (0..).zip(["one", "/new", "two", "three"]) {
        stage.prompt(id, text, Delivery::FollowUp);
    }
    assert!(stage.endings(4).values().all(|stop| *stop == Stop::Done));
    assert_eq!(prompts_of(&stage.snapshot()), ["two", "three"]);
}

#[test]
fn an_abort_stops_all_that_came_before_it_and_nothing_that_came_after() {
    let mut stage = Stage::new(json!({}));
    stage.until(|event| matches!(event, Event::Idle));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let delivery = |steers| if steers { Delivery::Steer } else { Delivery::FollowUp };
        stage.prompt(1, "hold", Delivery::FollowUp);
        stage.prompt(2, "queued", Delivery::FollowUp);
        // The abort lands anywhere from before the run's start to its wait for the model.
        for _ in 0..random.u32(0..200) {
            std::thread::yield_now();
        }
        stage.local.send(Command::Abort {});
        stage.prompt(3, "later", delivery(random.bool()));
        assert_eq!(
            stage.endings(3),
            [(1, Stop::Aborted), (2, Stop::Aborted), (3, Stop::Done)].into()
        );
    }
    let prompts = prompts_of(&stage.snapshot());
    assert_eq!(prompts.iter().filter(|prompt| *prompt == "later").count(), 200);
    assert!(!prompts.contains(&"queued".to_owned()));
}

#[test]
fn idle_follows_the_done_of_a_prompt_that_is_aborted_at_once() {
    let mut stage = Stage::new(json!({}));
    stage.until(|event| matches!(event, Event::Idle));
    for _ in 0..500 {
        stage.prompt(1, "hold", Delivery::FollowUp);
        stage.local.send(Command::Abort {});
        let events = stage.until(|event| matches!(event, Event::Idle));
        assert!(events.iter().any(|envelope| matches!(envelope.event, Event::Done { .. })));
    }
}

#[test]
fn every_prompt_from_many_threads_is_run_or_handed_back_exactly_once() {
    let mut stage = Stage::new(json!({}));
    stage.until(|event| matches!(event, Event::Idle));
    let second = stage.local.subscribe().events;
    let local = &stage.local;
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(thread);
                for id in thread * 50..(thread + 1) * 50 {
                    let delivery = if random.bool() { Delivery::Steer } else { Delivery::FollowUp };
                    let text = format!("message {id}");
                    local.send(Command::Prompt {
                        id: Some(id.into()),
                        text,
                        attachments: Vec::new(),
                        delivery,
                    });
                    match random.u8(0..12) {
                        0 => local.send(Command::Abort {}),
                        1 => local.send(Command::Dequeue {}),
                        _ => {}
                    }
                }
            });
        }
    });
    stage.endings(200);
    stage.local.engine.wait_for_jobs();
    let snapshot = stage.snapshot();
    assert_eq!(snapshot.queue, Default::default());
    stage.local.close();
    let mut messages = prompts_of(&snapshot);
    for envelope in second {
        if let Event::Draft { text } = envelope.event {
            messages.extend(text.split("\n\n").map(str::to_owned));
        }
    }
    messages.sort();
    let mut expected: Vec<_> = (0..200).map(|id| format!("message {id}")).collect();
    expected.sort();
    assert_eq!(messages, expected);
}

#[test]
fn where_nobody_would_see_it_an_extensions_message_waits_for_a_prompt() {
    let mut stage = Stage::with_capabilities(json!({}), Capabilities::ACP);
    stage.local.engine.inject(crate::message::User::new("injected"), super::Timing::Steer, true);
    stage.local.engine.spawn(|_| {});
    stage.local.engine.wait_for_jobs();
    assert!(prompts_of(&stage.snapshot()).is_empty());
    stage.prompt(1, "typed", Delivery::FollowUp);
    stage.endings(1);
    assert_eq!(prompts_of(&stage.snapshot()), ["injected", "typed"]);
}

#[test]
fn what_waits_behind_a_failure_comes_back_as_a_draft() {
    let mut stage = Stage::new(json!({"confirm": true}));
    stage.prompt(1, "$ true", Delivery::FollowUp);
    stage.until(|event| matches!(event, Event::Ask(_)));
    stage.prompt(2, "fail", Delivery::Steer);
    stage.prompt(3, "later", Delivery::FollowUp);
    stage.local.send(Command::Answer { question: 0, answer: Some(Answer::new("yes")) });
    let events = stage.until(|event| matches!(event, Event::Draft { .. }));
    assert!(matches!(&events[events.len() - 1].event, Event::Draft { text } if text == "later"));
    assert_eq!(stage.endings(3), [(1, Stop::Error), (2, Stop::Error), (3, Stop::Aborted)].into());
}

#[test]
fn a_listener_that_joins_during_a_question_can_answer_it_and_ends_with_the_same_state() {
    let mut stage = Stage::new(json!({"confirm": true}));
    stage.prompt(1, "$ touch made", Delivery::FollowUp);
    let before = stage.until(|event| matches!(event, Event::Ask(_)));
    let mut late = stage.local.subscribe();
    assert_eq!(late.seq, before[before.len() - 1].seq);
    let [open] = &late.snapshot.questions[..] else { panic!("one question is open") };
    assert_eq!(open.question.detail, "touch made");
    stage.local.send(Command::Answer { question: open.id, answer: Some(Answer::new("yes")) });
    stage.local.send(Command::Answer { question: open.id, answer: Some(Answer::new("no")) });

    for envelope in stage.until(|event| matches!(event, Event::Idle)) {
        let same = late.events.next().expect("the stream goes on");
        assert_eq!(json!(same), json!(envelope));
        late.snapshot.apply(&same.agent, &same.event);
    }
    assert_eq!(json!(late.snapshot), json!(stage.snapshot()));
    assert!(stage.folder.path().join("work/made").exists());
}

#[test]
fn a_listener_that_does_not_read_holds_up_nobody_and_loses_no_text() {
    let mut stage = Stage::new(json!({}));
    let stuck = stage.local.subscribe().events;
    stage.prompt(1, "flood", Delivery::FollowUp);
    assert_eq!(stage.endings(1)[&1], Stop::Done);
    stage.local.close();
    let backlog: Vec<_> = stuck.collect();
    assert!(backlog.len() < 1100, "{} events were kept", backlog.len());
    assert!(backlog.is_sorted_by(|one, next| one.seq < next.seq));
    let length = |envelope: &Envelope| {
        if let Event::TextDelta { text } = &envelope.event { text.len() } else { 0 }
    };
    assert_eq!(backlog.iter().map(length).sum::<usize>(), 20_000);
}

#[cfg(unix)]
#[test]
fn ending_one_engine_leaves_the_commands_of_another_running() {
    let mut ended = Stage::new(json!({}));
    let mut other = Stage::new(json!({}));
    for stage in [&mut ended, &mut other] {
        stage.prompt(
            1,
            "$ echo begun; until [ -e go ]; do sleep 0.01; done; echo finished",
            Delivery::FollowUp,
        );
        stage.until(|event| matches!(event, Event::ToolUpdate { .. }));
        stage.next_request();
    }
    ended.local.close();
    assert_eq!(ended.endings(1)[&1], Stop::Aborted);
    std::fs::write(other.folder.path().join("work/go"), "").expect("the file can be written");
    assert_eq!(other.next_request(), "begun\nfinished\n");
    assert_eq!(other.endings(1)[&1], Stop::Done);
}
