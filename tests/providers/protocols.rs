//! What each adapter sends, and what it makes of a reply.

use serde_json::{Value, json};

use crate::support::{Reply, World};

/// Two calls after some thought and a remark, then an answer.
fn errand(world: &World) {
    world.write("a.txt", "alpha\n");
    let mut first =
        Reply::pieces(["Let me ", "look."]).thinking("Two files, ").thinking("so two calls.");
    first = first
        .and_call("read", json!({"path": "a.txt"}))
        .and_call("read", json!({"path": "gone.txt"}));
    world.provider.play([first, Reply::pieces(["It says ", "älpha."]).thinking("One is missing.")]);
}

/// Gemini numbers no calls, so qi makes up their ids.
pub fn redact(world: &World, text: &str) -> String {
    regex::Regex::new(r#""[0-9a-f]{9}""#)
        .unwrap()
        .replace_all(&world.redact(text), r#""[call]""#)
        .into_owned()
}

/// Leaves out the wording of the prompt and the tools, which is not an adapter's business.
fn abridge(value: &mut Value) {
    match value {
        Value::String(text) if text.starts_with("Be brief.") => *text = "[system]".into(),
        Value::Array(items) => {
            for item in items.iter_mut() {
                abridge(item);
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields.iter_mut() {
                match key.as_str() {
                    "description" | "parameters" | "input_schema" | "parametersJsonSchema" => {
                        *value = "[…]".into()
                    }
                    _ => abridge(value),
                };
            }
        }
        _ => {}
    }
}

#[test]
fn each_adapter_sends_the_whole_conversation_in_its_own_shape() {
    for api in World::APIS {
        let world = World::speaking(api);
        errand(&world);
        world.provider.play([Reply::say("Bye.")]);
        for prompt in ["Read both.", "Thanks."] {
            world
                .run(&[
                    "--session-id",
                    "s",
                    "--system-prompt",
                    "Be brief.",
                    "-t",
                    "read",
                    "-p",
                    prompt,
                ])
                .ok();
        }
        let mut request = world.provider.request(2);
        abridge(&mut request.json);
        let plumbing = ["host", "content-length", "user-agent", "accept"];
        let headers = request.headers.iter().filter(|(name, _)| !plumbing.contains(&name.as_str()));
        let mut headers: Vec<_> =
            headers.map(|(name, value)| format!("{name}: {value}\n")).collect();
        headers.sort();
        let shown = format!("POST {}\n{}\n{:#}", request.path, headers.concat(), request.json);
        insta::assert_snapshot!(format!("request-{api}"), redact(&world, &shown));
    }
}

#[test]
fn each_adapter_turns_its_stream_into_events() {
    for api in World::APIS {
        let world = World::speaking(api);
        errand(&world);
        let run = world.run(&["--mode", "json", "--no-session", "Read both."]).ok();
        // The two reads run together, so their events have no fixed order.
        let lines: Vec<_> =
            run.stdout.lines().filter(|line| !line.starts_with(r#"{"kind":"tool_"#)).collect();
        assert_eq!(run.events_of("tool_end").len(), 2);
        insta::assert_snapshot!(format!("events-{api}"), redact(&world, &lines.join("\n")));
    }
}
