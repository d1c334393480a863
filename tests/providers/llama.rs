//! `--model llama/…`, with a stand-in for `llama-server`.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Reply, Running, World, assert_contains, is_running, wait_for};

/// The stand-in notes how it was started, and then does `rest`.
fn world_with_server(rest: &str) -> World {
    let world = World::new();
    let script = format!(
        "#!/bin/sh\necho $$ >pid\necho \"$LLAMA_API_KEY\" >key\necho \"$@\" >args.new\nmv \
         args.new args\n{rest}\n"
    );
    // Written by a child, since a file that this process holds open during another test's fork
    // cannot be run.
    let mut writer = world
        .command_for("sh", &["-c", "mkdir bin && printf %s \"$0\" >bin/llama-server", &script]);
    Running::new(&mut writer).finish().ok();
    std::fs::set_permissions(world.work.join("bin/llama-server"), PermissionsExt::from_mode(0o755))
        .unwrap();
    world.write("tiny.gguf", "GGUF");
    let path = format!("{}/bin:/usr/bin:/bin", world.work.display());
    world.with_env("PATH", &path)
}

/// Starts qi, and answers with the scripted provider on the port that it gave the stand-in.
fn start(world: &World, model: &str) -> Running {
    let health = std::sync::atomic::AtomicBool::new(false);
    world.provider.answer_with(move |request| match request.path.as_str() {
        "/health" if !health.swap(true, std::sync::atomic::Ordering::SeqCst) => {
            Some(Reply::fail(503, "Loading model"))
        }
        "/health" => Some(Reply::raw(200, "{}")),
        "/props" => Some(Reply::raw(200, json!({"default_generation_settings": {"n_ctx": 9000}}))),
        _ => None,
    });
    let running = world.spawn(&["--model", model, "--verbose", "-p", "hi"]);
    wait_for("the stand-in to start", || world.work.join("args").exists());
    let port = world
        .read("args")
        .split_whitespace()
        .skip_while(|word| *word != "--port")
        .nth(1)
        .unwrap()
        .to_owned();
    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).unwrap();
    let target = world.provider.origin.replace("http://", "");
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let host = TcpStream::connect(&target).unwrap();
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), host.try_clone().unwrap()), (host, client)]
            {
                std::thread::spawn(move || io::copy(&mut from, &mut to).and(to.flush()));
            }
        }
    });
    running
}

fn wait_for_the_server_to_stop(world: &World) {
    wait_for("the server to stop", || !is_running(&world.read("pid")));
}

#[test]
fn a_file_is_served_on_loopback_behind_a_key_for_the_length_of_the_run() {
    let world = world_with_server("exec sleep 300");
    world.provider.play([Reply::call("ls", json!({})), Reply::say("ok")]);
    let run = start(&world, "llama/tiny.gguf").finish().ok();
    assert_eq!(
        (run.stdout.as_str(), run.stderr.matches("starting llama-server for tiny.gguf").count()),
        ("ok\n", 1)
    );
    assert_contains(&run.stderr, "of 9.0k");
    assert_contains(
        &world.read("args"),
        &format!("-m {}/tiny.gguf --host 127.0.0.1 --jinja", world.work.display()),
    );
    let asked = world.provider.requests().pop().unwrap();
    assert_eq!(asked.headers["authorization"], format!("Bearer {}", world.read("key").trim()));
    assert!(asked.json["max_tokens"].as_u64().unwrap() < 9000);
    wait_for_the_server_to_stop(&world);
}

#[test]
fn a_repository_is_left_to_the_server_to_fetch() {
    let world = world_with_server("exec sleep 300");
    world.provider.play([Reply::say("ok")]);
    start(&world, "llama/owner/model-GGUF:Q4_K_M").finish().ok();
    assert_contains(&world.read("args"), "-hf owner/model-GGUF:Q4_K_M ");
}

#[test]
fn a_slow_start_shows_progress_and_a_signal_stops_the_server() {
    let world = world_with_server("printf 'downloading 1%%\\rdownloading 2%%'; exec sleep 300");
    let running = world.spawn(&["--model", "llama/tiny.gguf", "-p", "hi"]);
    wait_for("progress", || running.stderr().contains("llama-server: downloading 2%"));
    running.signal(rustix::process::Signal::TERM);
    running.finish().exits(143);
    wait_for_the_server_to_stop(&world);
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let world = world_with_server("echo 'not a GGUF file' >&2; exit 1");
    assert_contains(
        &world.run(&["--model", "llama/tiny.gguf", "-p", "hi"]).exits(2).stderr,
        "not a GGUF file",
    );
    assert_contains(
        &world.run(&["--model", "llama/a/gone.gguf", "-p", "hi"]).exits(2).stderr,
        "no model file",
    );
    let nowhere = world.root.to_str().unwrap().to_owned();
    let run = world.with_env("PATH", &nowhere).run(&["--model", "llama/tiny.gguf", "-p", "hi"]);
    assert_contains(&run.exits(2).stderr, "not on PATH");
}
