//! `--export`, `/export` and `/import`.

use serde_json::json;

use super::{chat, entries, fixture, listed};
use crate::support::{Reply, World, assert_contains};

fn export(world: &World, file: &str) -> String {
    world.run(&["--export", file]).ok();
    world.read(file)
}

fn with_an_edit() -> World {
    let world = World::new();
    world.write("calc.py", "a - b\n```\n");
    let edit = json!({"path": "calc.py", "old_text": "a - b", "new_text": "a + b"});
    world.provider.play([
        Reply::say("Editing.").thinking("A sign.").and_call("edit", edit),
        Reply::bash("echo no; exit 1"),
    ]);
    chat(
        &world,
        &[],
        "Fix it",
        "It is **fixed**:\n\n- see `calc.py`\n- and [this](https://example.com/a?b&c)",
    );
    world
}

#[test]
fn jsonl_is_the_file_itself_and_imports_with_all_its_branches() {
    let world = World::new();
    world.write("old.jsonl", fixture("branch"));
    world.run(&["--session", "old.jsonl", "--export", "out/copy.jsonl"]).ok();
    assert_eq!(world.read("out/copy.jsonl"), fixture("branch"));
    world.run(&["-p", "/import out/copy.jsonl"]).ok();
    let original = entries(world.work.join("old.jsonl"));
    assert_eq!(
        entries(listed(&world)[0]["path"].as_str().unwrap())[1..original.len()],
        original[1..]
    );
}

#[test]
fn export_needs_a_session_and_never_overwrites_it() {
    let world = World::new();
    assert_contains(&world.run(&["--export", "out.md"]).exits(2).stderr, "no session to export");
    chat(&world, &[], "one", "1");
    let path = world.session_files().remove(0);
    assert_contains(&world.run(&["--export", path.to_str().unwrap()]).exits(1).stderr, "own file");
}

#[test]
fn markdown_holds_the_words_the_calls_and_the_diffs() {
    let world = with_an_edit();
    let page = export(&world, "out.md");
    for part in [
        "# Fix it\n\n## User\n\nFix it\n",
        "> A sign.",
        "````diff\n",
        "-a - b\n+a + b\n",
        "### bash (failed)",
        "It is **fixed**",
    ] {
        assert_contains(&page, part);
    }
    world.run(&["-c", "-p", "/export same.md"]).ok();
    assert_eq!(world.read("same.md"), page);
}

#[test]
fn html_renders_markdown_diffs_and_foldable_tools() {
    let page = export(&with_an_edit(), "out.HTML");
    let parts = [
        "<strong>fixed</strong>",
        "<li>see <code>calc.py</code></li>",
        "href=\"https://example.com/a?b&amp;c\"",
        "<span class=\"added\">+a + b",
        "<details class=\"tool failed\"><summary><b>bash (failed)</b>",
        "prefers-color-scheme: dark",
    ];
    for part in &parts {
        assert_contains(&page, part);
    }
}

#[test]
fn conversation_text_never_becomes_markup_or_a_fetch() {
    let hostile = "</title></pre></style><script>alert(1)</script> <img src=//x.test onerror=alert(1)> ![p](https://x.test/p.png) \
                   [a](javascript:alert(1)) [b](JaVa&#115;cript:x) <data:text/html,x> [c](https://x.test/\"onclick=\"x)\n\n\
                   <iframe src=\"https://x.test\">\n\n```\"><svg onload=x>\ncode\n```\n";
    let world = World::new();
    let calls = Reply::say(hostile)
        .thinking(hostile)
        .and_call("write", json!({"path": "<b onclick=x>", "content": hostile}));
    world.provider.play([calls
        .and_call("<embed src=x>", json!({"<x>": hostile}))
        .and_call("read", json!({"path": "<b onclick=x>"}))]);
    chat(&world, &["-n", hostile], hostile, hostile);
    let page = export(&world, "out.html");
    assert_contains(&page, "content=\"default-src 'none';");
    assert_eq!(page.matches("</title>").count() + page.matches("</style>").count(), 2);
    let allowed = r#"^</?(header|h1|p|section|details|summary|b|pre|code|span|a|body|html)( class="[^"]*"| rel="noreferrer nofollow" href="https://[^"]*")?>$"#;
    let allowed = regex::Regex::new(allowed).unwrap();
    for tag in regex::Regex::new("<[^>]*>").unwrap().find_iter(page.split_once("<body>").unwrap().1)
    {
        assert!(allowed.is_match(tag.as_str()), "{}", tag.as_str());
    }
    assert_contains(&page, "&lt;script&gt;alert(1)");
}

#[test]
fn a_session_file_replaces_only_an_earlier_export_of_itself() {
    let world = World::new();
    chat(&world, &[], "old", "Old.");
    let other = world.session_files().remove(0);
    chat(&world, &[], "new", "New.");
    for target in [other, world.write("main.py", "print()")] {
        let before = world.read(&target);
        assert_contains(
            &world.run(&["--export", target.to_str().unwrap()]).exits(1).stderr,
            "left alone",
        );
        assert_eq!(world.read(&target), before);
    }
    export(&world, "out.jsonl");
    let user = std::fs::File::open(world.work.join("out.jsonl")).unwrap();
    user.lock().unwrap();
    assert_contains(&world.run(&["--export", "out.jsonl"]).exits(1).stderr, "in use");
    user.unlock().unwrap();
    chat(&world, &["-c"], "more", "More.");
    assert_contains(&export(&world, "out.jsonl"), "More.");
}

#[test]
fn markup_and_escapes_stay_text_in_markdown() {
    let world = World::new();
    chat(
        &world,
        &[],
        "<div>\n```\n\n```\n<img src=x>\n```\n```",
        "<p>\n~~~\n#include <a.h>\n~~~\n\nA <b>b</b> `Vec<T>`\x1b]0;title\x07",
    );
    let page = export(&world, "out.md");
    let is_html = |event: &_| {
        matches!(event, pulldown_cmark::Event::Html(_) | pulldown_cmark::Event::InlineHtml(_))
    };
    assert!(
        !pulldown_cmark::Parser::new(&page).any(|event| is_html(&event)) && !page.contains('\x1b'),
        "{page}"
    );
    assert_contains(&page, "`Vec<T>`");
    assert_contains(&page, "<a.h>");
}
