//! qi's tools, served to the agent; and the agent's own, which it may not use.

use std::io::{Read, Write};

use serde_json::{Value, json};

use super::{Stage, bash, say};
use crate::support::{assert_contains, wait_for};

#[test]
fn calls_one_after_another_run_through_qi_within_one_turn() {
    let read = json!({"call": ["read", {"path": "../outside"}]});
    let stage = Stage::playing(
        json!([[{"think": "Hm."}, bash("echo one"), {"withdraw": 1}, read, {"call": ["raed", {}]}, say("Done.")]]),
    );
    stage.write("../outside", "private");
    let output = stage.run(&["--mode", "json", "go"]).ok();
    assert_eq!(output.events_of("agent_end")[0]["text"], "Done.");
    assert_eq!(output.events_of("agent_end")[0]["data"]["model"], "acme/m");
    assert_contains(&output.stdout, "Hm.");
    assert_eq!(output.events_of("tool_end").len(), 3);
    let results = stage.results();
    assert_contains(&results[0], "one");
    assert!(!results[1].contains("private"));
    assert_contains(&results[2], "read");
    assert_eq!(stage.column("result", "isError"), [false, true, true]);
    assert!(stage.prompts().len() == 1 && stage.noted("session/cancel").is_empty());
    assert_contains(&stage.prompts()[0], "only the tools of the MCP server `qi-host`");
    stage.assert_nothing_is_left();
}

#[test]
fn calls_made_together_each_get_their_own_result() {
    let calls = ["a", "b", "c"].map(|word| json!(["bash", {"command": format!("echo {word}")}]));
    let stage = Stage::playing(json!([[{"together": calls}, say("Done.")]]));
    assert_eq!(stage.run(&["-p", "go"]).ok().stdout, "Done.\n");
    let mut results: Vec<_> =
        stage.results().iter().map(|result| result.trim().to_owned()).collect();
    results.sort();
    assert_eq!(results, ["a", "b", "c"]);
}

#[test]
fn a_command_that_outlasts_the_hold_runs_once_and_its_result_arrives() {
    for (how, hold) in [("waits", 0.5), ("leaves", 600.0), ("withdraws", 600.0)] {
        let stage = Stage::playing(
            json!([[{"impatient": how}, bash("echo x >> started"), say("Lost.")], [say("Done.")]]),
        );
        stage.define("acme", json!({"holdSeconds": hold}));
        assert_eq!(stage.run(&["-p", "go"]).ok().stdout, "Done.\n", "{how}");
        assert_eq!(stage.read("started"), "x\n");
        assert_contains(stage.results().last().unwrap(), "was not run");
        assert_contains(&stage.prompts()[1], "\nfinally");
        assert_eq!(stage.processes(), [0, 0]);
    }
}

#[test]
fn the_endpoint_lists_no_tools_as_an_answer_and_wants_its_token() {
    let stage = Stage::playing(json!([[{"hang": null}], [{"hang": null}]]));
    let runs = [1, 2].map(|count| {
        let running = stage.spawn(&["-nt", "-p", "go"]);
        wait_for("the prompt", || stage.noted("turn").len() == count);
        running
    });
    assert_eq!(stage.column("tools", "names"), [json!([]), json!([])]);
    let greeting = &stage.noted("greeted")[0];
    assert!(
        greeting["capabilities"]["tools"]["listChanged"] == true
            && greeting["protocolVersion"] == "2025-06-18"
    );

    let servers: Vec<_> = stage
        .column("session/new", "mcpServers")
        .iter()
        .filter_map(|list| list.get(0).cloned())
        .collect();
    let token = |server: &Value| {
        format!("Authorization: {}\r\n", server["headers"][0]["value"].as_str().unwrap())
    };
    let address = servers[0]["url"].as_str().unwrap().split('/').nth(2).unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    let own = token(&servers[0]);
    let ping = r#"{"id":1,"method":"ping"}"#;
    for (headers, body, expected) in [
        (String::new(), ping, "401"),
        (token(&servers[1]), ping, "401"),
        (format!("{own}Origin: http://page.test\r\n"), ping, "403"),
        (own.clone(), "{", "400"),
        (own.clone(), r#"{"id":1,"method":"nope"}"#, "-32601"),
        (own.clone(), ping, "200 OK"),
    ] {
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        let mut response = String::new();
        write!(
            stream,
            "POST /mcp HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        stream.read_to_string(&mut response).unwrap();
        assert_contains(&response, expected);
    }
    for running in runs {
        running.signal(rustix::process::Signal::TERM);
        running.finish().exits(143);
    }
    stage.assert_nothing_is_left();
}

#[cfg(feature = "python")]
#[test]
fn a_new_tool_is_announced_and_an_agent_that_does_not_listen_is_started_again() {
    for follows in [true, false] {
        let turns = json!([[{"call": ["grow", {"text": "x"}]}, say("Done.")], [say("Done.")]]);
        let stage = Stage::new(json!({"follows": follows, "turns": turns}));
        let folder = stage.agent.join("extensions/tools");
        stage.write(folder.join("extension.py"), include_str!("../extensions/fixtures/tools.py"));
        stage.write(folder.join("probe.py"), include_str!("../extensions/fixtures/probe.py"));
        assert_eq!(stage.run(&["-p", "go"]).ok().stdout, "Done.\n");
        let lists = stage.column("tools", "names");
        assert!(
            lists[1].as_array().unwrap().len() > lists[0].as_array().unwrap().len(),
            "{lists:?}"
        );
        assert_eq!(stage.processes(), if follows { vec![0] } else { vec![0, 1] });
    }
}

#[test]
fn a_call_to_its_own_tool_is_cancelled_and_corrected_and_a_busy_agent_is_asked_again() {
    let busy = json!([{"refuse": [-32603, "Session already has an active Turn"]}]);
    let stage =
        Stage::playing(json!([[{"native": "Bash"}, say("Lost.")], busy, busy, [say("Done.")]]));
    let output = stage.run(&["--mode", "json", "go"]).ok();
    assert_eq!(output.events_of("agent_end")[0]["text"], "Done.");
    assert!(output.events_of("tool_end").is_empty());
    let prompts = stage.prompts();
    assert_contains(&prompts[1], "Your call to `Bash` was cancelled");
    assert!(prompts[2] == prompts[1] && prompts[3] == prompts[1]);
}

#[test]
fn an_agent_that_two_corrections_do_not_mend_fails_the_run() {
    let stage = Stage::playing(json!(vec![[json!({"native": "Bash"})]; 4]));
    assert_contains(
        &stage.run(&["-p", "go"]).exits(1).stderr,
        "keeps calling its own tools, such as `Bash`",
    );
    assert_eq!(stage.prompts().len(), 3);
}

#[test]
fn permission_is_given_once_for_qis_tools_and_never_for_others() {
    let ask = |id: &str, title: &str| json!({"permission": {"toolCallId": id, "title": title}});
    let file = json!({"request": ["fs/read_text_file", {"path": "x"}]});
    let first = json!([ask("a", "qi-host_bash"), file, ask("b", "grep qi-host_bash"), {"until_cancelled": null}]);
    let stage = Stage::playing(json!([first, [say("Done.")]]));
    stage.run(&["-p", "go"]).ok();
    let answers = stage.noted("answer");
    assert_eq!(answers[0]["result"]["outcome"]["optionId"], "allow_once");
    assert_eq!(answers[1]["error"]["code"], -32601);
    assert_eq!(answers[2]["result"]["outcome"]["optionId"], "reject_once");
}

#[test]
fn images_go_as_pixels_with_a_handle_and_history_keeps_the_handle() {
    let turns = json!([[{"call": ["read", {"path": "dot.png"}]}, say("Red.")], [say("Still.")], [say("Unseen.")]]);
    let stage = Stage::new(json!({"images": true, "turns": turns}));
    image::RgbImage::from_pixel(3, 2, image::Rgb([200, 30, 30]))
        .save(stage.work.join("dot.png"))
        .unwrap();
    stage.run(&["-p", "@dot.png", "What colour?"]).ok();
    stage.run(&["-c", "-p", "And now?"]).ok();
    stage.script(json!({"turns": turns}));
    stage.run(&["-p", "@dot.png", "What colour?"]).ok();

    let pictures = |blocks: &Value| {
        blocks.as_array().unwrap().iter().filter(|block| block["type"] == "image").count()
    };
    assert_eq!(
        stage.column("session/prompt", "prompt").iter().map(pictures).collect::<Vec<_>>(),
        [1, 0, 0]
    );
    assert_eq!(pictures(&stage.column("result", "content")[0]), 1);
    let saved = &qi::internal::files::children(&stage.agent.join("bridge-images"))[0];
    assert!(saved.metadata().unwrap().permissions().readonly());
    assert_eq!(image::image_dimensions(saved).unwrap(), (3, 2));
    for prompt in stage.prompts() {
        assert_contains(
            &prompt,
            &format!("3x2, read-only at {}; copy it before editing", saved.display()),
        );
    }
}
