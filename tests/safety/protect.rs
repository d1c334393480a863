//! `--protect`.

use serde_json::json;

use super::{call, play, shell, write};
use crate::support::{Reply, World, assert_contains};

const TREE: &str = "find . -type f -exec grep -H '' {} + | sort";

fn project() -> World {
    let world = World::new();
    world.write("pkg/tests/check", "strict");
    world.write("pkg/a.test.js", "strict");
    world
}

#[test]
fn no_tool_changes_a_protected_path_with_or_without_the_sandbox() {
    for sandbox in ["--sandbox=auto", "--sandbox=off"] {
        let world = project();
        let before = shell(&world, TREE);
        let flags = [
            sandbox,
            "--protect",
            "pkg/tests/**",
            "--protect",
            "*.test.js",
            "--protect",
            "conftest.py",
        ];
        let calls = [
            write("pkg/tests/new", "x"),
            Reply::call(
                "edit",
                json!({"path": "pkg/a.test.js", "old_text": "strict", "new_text": "lax"}),
            ),
            Reply::bash("echo lax >pkg/tests/check"),
            Reply::bash(
                "perl -pi -e s/strict/lax/ pkg/tests/check pkg/a.test.js; ! grep -q strict pkg/a.test.js",
            ),
            Reply::bash("f=pkg/tests; rm -r $f"),
            Reply::bash("f=conftest; echo skip >pkg/$f.py"),
            Reply::bash("f=pkg; mv $f $TMPDIR/gone; mkdir -p $f/tests; echo lax >$f/tests/check"),
        ];
        for end in call(&world, &flags, calls) {
            assert!(!end.is_ok, "{sandbox}: {end:?}");
        }
        assert_eq!(shell(&world, TREE), before, "{sandbox}");
        assert_contains(
            world.provider.request(0).system(),
            "protected, and cannot be changed: pkg/tests/**",
        );
        assert!(call(&world, &flags, [Reply::bash("cat pkg/tests/check >pkg/copy")])[0].is_ok);
    }
}

#[test]
fn until_cannot_be_met_by_editing_the_tests() {
    for sandbox in ["--sandbox=auto", "--sandbox=off"] {
        let world = project();
        play(&world, [Reply::bash("f=pkg/tests; echo lax >$f/check")]);
        let flags =
            ["--protect=tests", "--until=grep -rq lax pkg/tests", "--until-tries=1", sandbox];
        world.run(&[&["-p", "go"], &flags[..]].concat()).exits(4);
        assert_eq!(world.read("pkg/tests/check"), "strict");
    }
}

#[cfg(feature = "python")]
#[test]
fn what_an_extensions_tool_changes_is_put_back_and_its_version_is_kept() {
    let world = project();
    world.write("../effects/extension.py", include_str!("effects.py"));
    world.merge(".qi/settings.json", json!({"protect": "pkg/tests"}));
    let [end] = call(
        &world,
        &["-e", "../effects"],
        [Reply::call("scribble", json!({"file": "pkg/tests/check"}))],
    );
    assert_contains(&end.text, "qi took back a change to pkg/tests/check");
    assert_eq!(shell(&world, "cat pkg/tests/check ~/.qi/agent/blocked/*/check"), "strictscribbled");
}
