//! An extension that cannot be loaded stops the run, since it may be a guard.

use serde_json::json;

use super::world_with;
use crate::support::{Reply, assert_contains};

#[test]
fn a_failed_load_names_the_place_and_the_way_round_it() {
    let faults = [
        ("\ndef register(api:\n", "SyntaxError"),
        ("\nimport no_such_module\n", "No module named 'no_such_module'"),
        ("def register(api):\n    raise RuntimeError('not today')\n", "RuntimeError: not today"),
        ("async def register(api):\n    raise SystemExit(0)\n", "SystemExit"),
        (
            "def register(api):\n    api.register_tool({'name': 'a b', 'execute': print})\n",
            "cannot name a tool",
        ),
    ];
    let world = world_with(&[]);
    for (source, complaint) in faults {
        world.write(world.agent.join("extensions/faulty/extension.py"), source);
        let output = world.run(&["-p", "go"]).exits(2);
        for part in
            ["the extension faulty failed to load", complaint, "faulty/extension.py, line 2", "-ne"]
        {
            assert_contains(&output.stderr, part);
        }
        assert_eq!(output.stdout, "");
    }
    let kinds: Vec<_> = world
        .run(&["--mode", "json", "go"])
        .exits(2)
        .events()
        .iter()
        .map(|event| event["kind"].clone())
        .collect();
    assert_eq!(kinds, ["error", "agent_end"]);
    assert_contains(&world.run(&["doctor"]).exits(1).stdout, "faulty/extension.py, line 2");
    assert!(world.provider.requests().iter().all(|request| !request.path.contains("chat")));
    world.provider.play([Reply::say("Without it.")]);
    assert_eq!(world.run(&["-ne", "-p", "go"]).ok().stdout, "Without it.\n");
}

#[test]
fn what_is_asked_for_and_absent_stops_the_run() {
    let world = world_with(&[]);
    world.write("empty/extension.py", "");
    assert_contains(
        &world.run(&["-e", "empty", "-p", "go"]).exits(2).stderr,
        "no function register(api)",
    );
    assert_contains(
        &world.run(&["-e", "nowhere", "-p", "go"]).exits(2).stderr,
        "there is no extension.py",
    );
    world.settings(json!({"extensions": ["gone"]}));
    assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, "gone, which does not exist");
}

#[test]
fn an_async_register_is_waited_for() {
    let world = world_with(&[]);
    let source = "async def register(api):\n    await api.exec('true')\n    \
                  api.register_command('late', print)";
    world.write("slow/extension.py", source);
    assert_contains(&world.run(&["-e", "slow", "-p", "/late but there"]).ok().stderr, "but there");
}

#[test]
fn a_mistyped_event_is_pointed_out() {
    let world = world_with(&[]);
    world.write("typo/extension.py", "def register(api): api.on('tool_cal', print)");
    world.provider.play([Reply::say("Done.")]);
    assert_contains(
        &world.run(&["-e", "typo", "-p", "go"]).ok().stderr,
        "Did you mean `tool_call`?",
    );
}

#[test]
fn relative_imports_keep_two_extensions_modules_apart_and_leave_no_bytecode() {
    let world = world_with(&[]);
    for name in ["one", "two"] {
        world.write(format!("all/{name}/helper.py"), format!("NAME = '{name}'"));
        world.write(
            format!("all/{name}/extension.py"),
            "from .helper import NAME\ndef register(api): print(NAME)",
        );
    }
    world.provider.play([Reply::say("Done.")]);
    assert_eq!(world.run(&["-e", "all", "-p", "go"]).ok().stderr, "one\ntwo\n");
    assert!(!world.work.join("all/one/__pycache__").exists());
}

#[test]
fn tls_works_through_asyncio() {
    let world = world_with(&[]);
    let source = "import asyncio
async def dial(_, ctx):
    server = await asyncio.start_server(lambda _, writer: writer.write(b'no TLS here'), \
                  '127.0.0.1', 0)
    try:
        await asyncio.open_connection(*server.sockets[0].getsockname(), ssl=True)
    except OSError as error:
        print(type(error) is __import__('ssl').SSLError, asyncio.sslproto.SSLProtocol.__name__)
def register(api):
    api.register_command('dial', dial)
";
    world.write(world.agent.join("extensions/dial/extension.py"), source);
    assert_contains(&world.run(&["-p", "/dial"]).ok().stderr, "True SSLProtocol");
}
