//! Signing in and out, and regions.

use serde_json::json;

use super::{AGENT, Stage, say};
use crate::pty::{CTRL_C, Terminal};
use crate::support::{Reply, assert_contains, wait_for};

#[test]
fn signed_out_means_a_clear_message_and_no_models_anywhere() {
    let stage = Stage::playing(json!([]));
    assert_contains(&stage.run(&["--list-models"]).ok().stdout, "acme/m");
    stage.sign_out();
    for args in [&["-p", "go"][..], &["-p", "go"], &["bridge", "models", "acme"]] {
        assert_contains(
            &stage.run(args).exits(1).stderr,
            "`acme` is signed out; run `qi bridge login acme`",
        );
    }
    assert!(!stage.run(&["--list-models"]).ok().stdout.contains("acme/"));
    assert_contains(
        &stage.run(&["doctor"]).exits(1).stdout,
        "agent acme: signed out\n         fix: qi bridge login acme",
    );
    stage.assert_nothing_is_left();
}

#[test]
fn login_and_logout_go_by_command_or_by_acp() {
    let terminal =
        json!({"logout": true, "auth": [{"id": "t", "type": "terminal", "args": ["login"]}]});
    let methods = json!({"logout": true, "auth": [{"id": "company"}, {"id": "personal"}]});
    for (script, definition, address, authenticated) in [
        (json!({}), json!({"login": ["login"], "logout": ["logout"]}), "device", vec![]),
        (terminal, json!({}), "device", vec![]),
        (methods, json!({"authMethod": "personal"}), "authorize", vec!["personal"]),
    ] {
        let stage = Stage::new(script);
        stage.define("acme", definition);
        stage.sign_out();
        let output = stage.run(&["bridge", "login", "acme"]).ok();
        assert_contains(&output.stdout, "Signed in to acme: 1 model.");
        assert_contains(
            &(output.stdout + &output.stderr),
            &format!("https://vendor.test/{address}"),
        );
        assert_eq!(stage.column("authenticate", "methodId"), authenticated);
        assert_eq!(stage.run(&["bridge", "logout", "acme"]).ok().stdout, "Signed out of acme.\n");
        assert_contains(&stage.run(&["bridge", "status"]).ok().stdout, "signed out");
    }
}

#[test]
fn a_logout_that_did_not_happen_says_what_to_do() {
    assert_contains(
        &Stage::new(json!({})).run(&["bridge", "logout", "acme"]).exits(1).stderr,
        "type /logout",
    );
}

#[test]
fn a_login_can_be_cancelled() {
    let stage = Stage::new(json!({"slowLogin": true}));
    stage.define("acme", json!({"login": ["login"]}));
    let running = stage.spawn(&["bridge", "login", "acme"]);
    wait_for("the address", || running.stdout().contains("vendor.test"));
    running.signal(rustix::process::Signal::INT);
    running.finish().exits(130);

    let terminal = stage.repl();
    terminal.enter("/login acme");
    terminal.wait_for("https://vendor.test/device");
    terminal.send(CTRL_C);
    stage.assert_nothing_is_left();
}

#[test]
fn the_login_picker_shows_agents_and_signing_in_again_ends_the_warm_session() {
    let stage = Stage::playing(json!([[say("One.")], [say("Two.")]]));
    stage.define("acme", json!({"login": ["login"], "logout": ["logout"]}));
    let terminal = Terminal::repl(&stage, &[]);
    terminal.ask("first", "One.");
    terminal.enter("/login");
    terminal.wait_for("Provider");
    terminal.ask("acme", "Signed in to acme");
    terminal.ask("second", "Two.");
    assert_eq!(stage.processes(), [0, 1]);
    terminal.ask("/logout acme", "Signed out of acme");
    stage.assert_nothing_is_left();
}

#[test]
fn a_region_that_redirects_is_unavailable_and_not_signed_out() {
    let stage = Stage::playing(json!([]));
    let define = |site: &str| {
        stage.define("acme", json!({"command": AGENT, "site": site, "otherSite": "other.test"}))
    };
    let redirect = |to: &'static str| {
        stage.provider.answer_with(move |_| Some(Reply::raw(307, "").with_header("location", to)))
    };
    define(&stage.provider.origin);
    redirect("https://another.test/");
    stage.run(&["bridge", "models", "acme"]).ok();

    stage.sign_out();
    redirect("https://www.other.test/");
    for args in [&["-p", "go"][..], &["bridge", "models", "acme"]] {
        assert_contains(
            &stage.run(args).exits(1).stderr,
            "`acme` is unavailable from this network",
        );
    }
    assert_eq!(stage.provider.requests().len(), 3, "one probe for each run");
    assert!(!stage.run(&["--list-models"]).ok().stdout.contains("acme/"));

    // A site that never answers changes nothing.
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    define(&format!("http://{}/", mute.local_addr().unwrap()));
    assert_contains(&stage.run(&["-p", "go"]).exits(1).stderr, "unavailable from this network");
    define(&stage.provider.origin);
    redirect("/home");
    assert_contains(&stage.run(&["-p", "go"]).exits(1).stderr, "is signed out");
}
