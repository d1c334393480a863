//! Pictures, attached or read by a tool.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{COMPLETIONS, GOOGLE, conversation, world_with};
use crate::support::{Reply, World, assert_contains};

/// Writes a picture, and returns it as base64.
fn draw(world: &World, name: &str, width: u32, height: u32) -> String {
    let path = world.work.join(name);
    image::RgbImage::from_pixel(width, height, image::Rgb([200, 30, 30])).save(&path).unwrap();
    STANDARD.encode(std::fs::read(path).unwrap())
}

fn read_twice() -> [Reply; 2] {
    [
        Reply::call("read", json!({"path": "dot.png"}))
            .and_call("read", json!({"path": "dot.png"})),
        Reply::say("Red."),
    ]
}

#[test]
fn pictures_reach_each_protocol_in_its_own_shape() {
    for (api, id) in World::APIS.map(|api| (api, "m")).into_iter().chain([(GOOGLE, "gemini-2.5")]) {
        let world = world_with(api, json!({"id": id, "input": ["text", "image"]}));
        let data = draw(&world, "dot.png", 2, 2);
        world.provider.play(read_twice());
        world.run(&["--model", &format!("mock/{id}"), "-p", "@dot.png", "What colour?"]).ok();
        let body = world.provider.request(1).json;
        let turns = conversation(&body).iter().filter(|turn| turn["role"] != "system");
        let shown: String = turns.map(|turn| format!("{turn}\n").replace(&data, "[png]")).collect();
        assert_eq!(shown.matches("[png]").count(), 3, "{api}");
        insta::assert_snapshot!(format!("{api}-{id}"), super::protocols::redact(&world, &shown));
    }
}

#[test]
fn a_large_picture_is_scaled_down() {
    let world = world_with(COMPLETIONS, json!({"input": ["text", "image"]}));
    draw(&world, "wide.png", 4000, 40);
    world.provider.play([Reply::say("Red.")]);
    world.run(&["-p", "@wide.png", "What colour?"]).ok();
    let request = world.provider.request(0);
    let url = request.messages()[1]["content"][1]["image_url"]["url"].as_str().unwrap();
    let sent =
        image::load_from_memory(&STANDARD.decode(url.split_once(',').unwrap().1).unwrap()).unwrap();
    assert_eq!((sent.width(), sent.height()), (2000, 20));
}

#[test]
fn a_text_only_model_is_told_that_a_picture_was_left_out() {
    for api in World::APIS {
        let world = World::speaking(api);
        let data = draw(&world, "dot.png", 2, 2);
        world.provider.play(read_twice());
        world.run(&["-p", "@dot.png", "What colour?"]).ok();
        let body = world.provider.request(1).body;
        assert_eq!(
            (body.matches("1 image left out").count(), body.contains(&data)),
            (3, false),
            "{api}"
        );
    }
}

#[test]
fn a_damaged_picture_is_refused_before_anything_is_sent() {
    let world = world_with(COMPLETIONS, json!({"input": ["text", "image"]}));
    let whole = STANDARD.decode(draw(&world, "dot.png", 50, 50)).unwrap();
    world.write("dot.png", &whole[..whole.len() / 2]);
    assert_contains(&world.run(&["-p", "@dot.png", "What colour?"]).exits(2).stderr, "dot.png");
    assert!(world.provider.requests().is_empty());
}
