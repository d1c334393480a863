//! `qi init`.

use serde_json::{Value, json};

use super::{ANTHROPIC, GOOGLE, KEY, blank_world, user_file};
use crate::support::{Reply, World, assert_contains};

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn listing(ids: &[&str]) -> Reply {
    Reply::raw(200, json!({"data": Value::from_iter(ids.iter().map(|id| json!({"id": id})))}))
}

fn models(world: &World) -> Value {
    user_file(world, "models.json")["providers"]["mock"]["models"].take()
}

#[test]
fn one_command_sets_up_a_new_provider() {
    let world = blank_world();
    let url = &world.provider.origin;
    let facts = "--reasoning --context-window 9000 --max-tokens 3000";
    world
        .run(&words(&format!(
            "init -y --provider mock --model m --base-url {url} --api {ANTHROPIC} --api-key {KEY} \
             {facts}"
        )))
        .ok();
    let model = json!({"id": "m", "contextWindow": 9000, "maxTokens": 3000, "reasoning": true});
    assert_eq!(
        user_file(&world, "models.json"),
        json!({"providers": {"mock": {"baseUrl": url, "api": ANTHROPIC, "models": [model]}}})
    );
    world.provider.play([Reply::say("ok")]);
    world.run(&["-p", "hi"]).ok();
    assert_eq!(world.provider.request(0).headers["x-api-key"], KEY);
}

#[test]
fn the_guided_form_offers_the_models_that_the_host_lists() {
    let world = blank_world();
    world.provider.play([listing(&["first", "second"]), Reply::say("ok")]);
    world
        .run_with_input(&["init"], format!("mine\n{}/v1\n\n{KEY}\n2\n", world.provider.origin))
        .ok();
    world.run(&["-p", "hi"]).ok();
    assert_eq!(world.provider.request(1).json["model"], "second");
    assert!(
        world
            .provider
            .requests()
            .iter()
            .all(|request| request.headers["authorization"].ends_with(KEY))
    );
}

#[test]
fn the_guided_form_lists_models_with_the_key_that_is_already_there() {
    let world = World::new().with_env("MY_KEY", KEY);
    world.mock(json!({"apiKey": "$MY_KEY", "headers": {"x-team": "blue"}, "models": []}));
    world.provider.play([listing(&["first"])]);
    world.run_with_input(&["init"], "1\n\n\n").ok();
    let sent = world.provider.request(0).headers;
    assert!(sent["authorization"].ends_with(KEY) && sent["x-team"] == "blue");
    assert_eq!(user_file(&world, "settings.json")["defaultModel"], "first");
}

#[test]
fn a_mistake_is_explained_and_writes_nothing() {
    let cases = [
        ("init", "the input ended"),
        ("init -y", "needs --provider"),
        ("init --preset groq,deepsek", "Did you mean `deepseek`?"),
        ("init -y --provider deepsek --model m", "Did you mean `deepseek`?"),
        ("init -y --provider mine --model m --base-url models.invalid", "must start with http"),
        ("init -y --provider mine --base-url https://models.invalid", "give --model"),
        ("init -y --provider groq --model m --context-window 0", "above 0"),
    ];
    for (line, help) in cases {
        let world = blank_world();
        assert_contains(&world.run(&words(line)).exits(2).stderr, help);
        assert!(qi::internal::files::children(&world.agent).is_empty(), "{line}");
    }
}

#[test]
fn presets_are_listed_and_written_out_once() {
    let world = blank_world();
    assert_contains(&world.run(&["init", "--list-presets"]).ok().stdout, "MOONSHOT_API_KEY");
    let before = world.run(&["--list-models", "moonshot/kimi"]).ok().stdout;
    assert_contains(
        &world.run(&words("init --preset deepseek,moonshot")).ok().stderr,
        "qi auth login deepseek",
    );
    assert_eq!(
        user_file(&world, "settings.json"),
        json!({"defaultProvider": "deepseek", "defaultModel": "deepseek-flash"})
    );
    let written = world.read(world.agent.join("models.json"));
    world.run(&words("init --preset deepseek,moonshot")).ok();
    assert_eq!(world.read(world.agent.join("models.json")), written);
    assert_eq!(world.run(&["--list-models", "moonshot/kimi"]).ok().stdout, before);
}

#[test]
fn a_preset_never_overwrites_what_the_user_wrote_however_it_is_spelled() {
    let world = blank_world();
    let own = "{\n  // mine\n  \"Providers\": {\"deepseek\": {\"base_url\": \"https://models.invalid\", \
         \"Models\": \"own\"}}\n}\n";
    let path = world.write(world.agent.join("models.json"), own);
    world.run(&words("init --preset deepseek")).ok();
    assert_eq!(world.read(&path), own);
    world.run(&words("init -y --provider deepseek --model new")).ok();
    assert_eq!(
        user_file(&world, "models.json")["Providers"]["deepseek"]["Models"],
        json!(["own", {"id": "new"}])
    );
    assert_contains(&world.read(&path), "// mine");
}

#[test]
fn a_provider_is_taken_by_its_own_name() {
    let world = blank_world();
    world.run(&words(&format!("init -y --provider gemini --api-key {KEY}"))).ok();
    world.run(&words("auth check --provider gemini")).ok();
    for name in ["my-gate", "mygate"] {
        world
            .run(&words(&format!(
                "init -y --provider {name} --model m --base-url https://{name}.invalid"
            )))
            .ok();
    }
    assert_eq!(
        user_file(&world, "models.json")["providers"]["my-gate"]["baseUrl"],
        "https://my-gate.invalid"
    );
}

#[test]
fn a_projects_list_starts_from_the_users_models_with_their_facts() {
    for line in ["init -a -l -y --provider mock --model new", "init -a -l --refresh mock"] {
        let world = World::new();
        world.mock(json!({"models": [{"id": "m", "contextWindow": 4096}]}));
        world.provider.play([listing(&["new"])]);
        world.run(&words(line)).ok();
        let local: Value = world.read(".qi/models.json").parse().unwrap();
        assert_eq!(
            local["providers"]["mock"],
            json!({"models": [{"id": "m", "contextWindow": 4096}, {"id": "new"}]})
        );
    }
}

#[test]
fn refreshing_adds_models_with_their_facts_and_removes_none() {
    let world = World::new();
    world.merge(
        world.agent.join("models.json"),
        json!({"providers": {"llama": {"models": ["tiny.gguf"]}}}),
    );
    let pricing =
        json!({"prompt": "0.0000003", "completion": "0.0000012", "input_cache_read": "0.00000003"});
    let new = json!({"id": "new", "context_length": 9000, "top_provider": {"max_completion_tokens": 900}, "pricing": pricing});
    world.provider.play([Reply::raw(200, json!({"data": [new, new]}))]);
    assert_contains(&world.run(&["init", "--refresh-all"]).ok().stderr, "does not list them: m");
    let cost = json!({"input": 0.3, "output": 1.2, "cacheRead": 0.03});
    assert_eq!(
        models(&world),
        json!([{"id": "m"}, {"id": "new", "contextWindow": 9000, "maxTokens": 900, "cost": cost}])
    );
}

#[test]
fn refreshing_follows_pages() {
    let google = |id: &str, method: &str| json!({"name": format!("models/{id}"), "supportedGenerationMethods": [method]});
    let cases = [
        (
            ANTHROPIC,
            json!({"data": [{"id": "a"}], "has_more": true, "last_id": "a"}),
            json!({"data": [{"id": "b"}]}),
            "after_id=a",
        ),
        (
            GOOGLE,
            json!({"models": [google("a", "generateContent"), google("e", "embedContent")], "nextPageToken": "x+="}),
            json!({"models": [google("b", "generateContent")], "nextPageToken": "x+="}),
            "pageToken=x%2B%3D",
        ),
    ];
    for (api, first, second, cursor) in cases {
        let world = World::speaking(api);
        world.provider.play([first, second].map(|page| Reply::raw(200, page)));
        world.run(&words("init --refresh mock")).ok();
        assert_contains(&world.provider.request(1).path, cursor);
        assert_eq!(
            models(&world).as_array().unwrap()[1..],
            [json!({"id": "a"}), json!({"id": "b"})]
        );
    }
}

#[test]
fn a_failed_refresh_changes_nothing_and_shows_no_key() {
    let world = World::new();
    world.mock(json!({"headers": {"api-key": KEY}}));
    world.provider.play([Reply::fail(401, &format!("Bad key {KEY}"))]);
    assert_contains(
        &world.run(&words("init --refresh mock")).exits(1).stderr,
        "Bad key [key hidden by qi]",
    );
    assert_eq!(models(&world), json!([{"id": "m"}]));
}
