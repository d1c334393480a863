//! `--output-schema`.

use serde_json::json;

use super::{facts, print, stream};
use crate::support::{Reply, Request, World, assert_contains};

const FLAGS: [&str; 2] = ["--output-schema", "schema.json"];

fn with_schema(world: World) -> World {
    world.merge(
        "schema.json",
        json!({"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}),
    );
    world
}

fn asks_natively(request: &Request) -> bool {
    let places = [
        "/response_format",
        "/text/format",
        "/output_config/format",
        "/generationConfig/responseJsonSchema",
    ];
    places.iter().any(|place| request.json.pointer(place).is_some())
}

#[test]
fn every_api_may_use_tools_and_is_held_to_the_schema_on_repair() {
    for api in World::APIS {
        let world = with_schema(World::speaking(api));
        world.provider.play([
            Reply::call("ls", json!({})),
            Reply::say(r#"{"n": "one"}"#),
            Reply::say(r#"{"n": 1}"#),
        ]);
        assert_eq!(print(&world, &FLAGS).ok().stdout, "{\"n\": 1}\n", "{api}");
        let requests = world.provider.requests();
        assert_eq!(
            requests.iter().map(asks_natively).collect::<Vec<_>>(),
            [false, false, true],
            "{api}"
        );
        assert_contains(&requests[0].body, "valid against this schema");
        assert_contains(&requests[2].body, "is not of type");
    }
}

#[test]
fn a_host_without_native_support_is_asked_again_without_it() {
    for api in World::APIS {
        let world = with_schema(World::speaking(api));
        world
            .provider
            .play([Reply::fail(400, "json_schema is not supported"), Reply::say(r#"{"n": 1}"#)]);
        assert_eq!(
            print(&world, &[FLAGS[0], FLAGS[1], "-nt"]).ok().stdout,
            "{\"n\": 1}\n",
            "{api}"
        );
        assert_eq!(
            world.provider.requests().iter().map(asks_natively).collect::<Vec<_>>(),
            [true, false],
            "{api}"
        );
    }
}

#[test]
fn a_fence_is_removed_and_the_json_is_left_as_written() {
    let world = with_schema(World::new());
    let json = r#"{"n": 12345678901234567890, "code": "```sh"}"#;
    for answer in [
        json.to_owned(),
        format!("```\n{json}\n```"),
        format!("Here it is:\n````json\n{json}\n````\nEnjoy."),
    ] {
        world.provider.play([Reply::say(&answer)]);
        assert_eq!(print(&world, &FLAGS).ok().stdout, format!("{json}\n"));
    }
}

#[test]
fn stdout_is_empty_unless_an_answer_fits() {
    let world = with_schema(World::new());
    world.provider.play(["Fine.", "{}", r#"{"n": 1} {"n": 2}"#, "[]"].map(Reply::say));
    assert_eq!(print(&world, &FLAGS).exits(4).stdout, "");
    world.provider.play([Reply { finish: Some("length".into()), ..Reply::say(r#"{"n": "#) }]);
    assert_eq!(print(&world, &FLAGS).exits(1).stdout, "");
}

#[test]
fn the_command_is_checked_again_after_a_repair() {
    let world = with_schema(World::new());
    world.provider.play(["Fine.", r#"{"n": 1}"#].map(Reply::say));
    let run = stream(&world, &[FLAGS[0], FLAGS[1], "--until", "true"]).ok();
    assert_eq!(facts(&run, "check", "check"), ["until", "output_schema", "until", "output_schema"]);
}

#[test]
fn a_schema_that_cannot_be_used_is_refused_and_no_reference_is_fetched() {
    let world = World::new();
    assert_contains(&print(&world, &FLAGS).exits(2).stderr, "cannot read the output schema");
    let local = format!("file://{}", world.write("other.json", "{}").display());
    let references = [format!("{}/schema.json", world.provider.origin), local]
        .map(|url| json!({"$ref": url}).to_string());
    for schema in [r#"{"type": "#, r#"{"type": "thing"}"#, &references[0], &references[1]] {
        world.write("schema.json", schema);
        assert_contains(&print(&world, &FLAGS).exits(2).stderr, "schema.json");
    }
    assert!(world.provider.requests().is_empty());
}
