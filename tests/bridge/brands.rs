//! The built-in brands: finding, starting and installing their programs.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{AGENT, Stage, say};
use crate::support::{Reply, assert_contains};

/// A stage on which no real npm or vendor's program can be found, and no vendor's site is probed.
fn stage() -> Stage {
    let stage = Stage::playing(json!(vec![[say("Done.")]; 6]));
    for name in &["minimax-code", "minimax-code-cn"] {
        stage.define(name, json!({"site": ""}));
    }
    let bin = stage.root.join("bin");
    stage.with_env("PATH", bin.to_str().unwrap())
}

fn program(stage: &Stage, name: &str, line: &str) {
    let path = stage
        .write(stage.root.join(name), format!("#!/bin/sh\nPATH=$PATH:/usr/bin:/bin\n{line}\n"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn a_missing_program_is_a_usage_error_for_its_provider_alone() {
    let stage = stage();
    for (name, command) in [
        ("qoder", "qodercli"),
        ("qoder-cn", "qoderclicn"),
        ("codebuddy-cn", "codebuddy"),
        ("minimax-code", "mcode"),
    ] {
        let complaint = stage.run(&["--provider", name, "-p", "go"]).exits(2).stderr;
        assert_contains(
            &complaint,
            &format!("needs `{command}`, which is not installed. Run `qi bridge install {name}`"),
        );
    }
    stage.provider.play([Reply::say("Fine.")]);
    assert_eq!(stage.run(&["--model", "mock/m", "-p", "go"]).ok().stderr, "");
    assert!(stage.noted("start").is_empty() && !stage.agent.join("bridge").exists());
    stage.define("qoder", json!({"enabled": false}));
    let status = stage.run(&["bridge", "status"]).ok().stdout;
    assert_eq!(status.matches("not installed").count(), 5, "{status}");
}

#[test]
fn each_brand_starts_with_its_own_flags_region_and_state_and_without_qis_keys() {
    let stage = stage()
        .with_env("OPENAI_API_KEY", "sk-0123456789abcdef")
        .with_env("CODEBUDDY_INTERNET_ENVIRONMENT", "ioa");
    for name in &["qodercli", "codebuddy", "mcode"] {
        stage.link(AGENT, &format!("bin/{name}"));
    }
    let start = |name| {
        stage.run(&["--provider", name, "-p", "go"]).ok();
        stage.noted("start").pop().unwrap()
    };
    let qoder = start("qoder");
    assert_eq!(qoder["args"], json!(["--acp", "--tools", ""]));
    assert!(qoder["env"]["OPENAI_API_KEY"].is_null());
    assert_eq!(start("minimax-code-cn")["env"]["MAVIS_REGION"], "cn");
    let global = &start("codebuddy")["env"];
    let cn = &start("codebuddy-cn")["env"];
    assert!(
        global["CODEBUDDY_INTERNET_ENVIRONMENT"].is_null()
            && cn["CODEBUDDY_INTERNET_ENVIRONMENT"] == "internal"
    );
    assert_ne!(global["CODEBUDDY_CONFIG_DIR"], cn["CODEBUDDY_CONFIG_DIR"]);
    let listed = stage.run(&["--list-models", "minimax-code-"]).ok().stdout;
    assert_contains(&listed, "minimax-code-cn/m");
    assert!(!stage.run(&["--list-models"]).ok().stdout.contains("qoder-cn/"));
}

#[test]
fn an_override_of_the_other_edition_is_ignored_and_hidden() {
    let stage = stage();
    stage.link(AGENT, "elsewhere/qoderclicn");
    let path = stage.root.join("elsewhere/qoderclicn");
    let stage = stage.with_env("QODERCLI_PATH", path.to_str().unwrap());
    stage.run(&["--provider", "qoder-cn", "-p", "go"]).ok();
    assert_contains(
        &stage.run(&["--provider", "qoder", "-p", "go"]).exits(2).stderr,
        "QODERCLI_PATH names the other edition",
    );
    stage.link(AGENT, "bin/qodercli");
    stage.run(&["--provider", "qoder", "-p", "go"]).ok();
    assert!(stage.noted("start").pop().unwrap()["env"]["QODERCLI_PATH"].is_null());
}

#[test]
fn a_package_off_the_path_is_found_by_its_manifest_and_its_version_is_told_before_login() {
    for (root, entry) in [
        ("lib/node_modules", json!({"bin": {"qodercli": "x/cli.js"}})),
        ("bin/node_modules", json!({"main": "x/cli.js"})),
    ] {
        let stage = stage();
        program(&stage, "bin/node", "exec python3 \"$@\"");
        let package = stage.root.join(root).join("@qoder-ai/qodercli");
        stage.write(package.join("x/cli.js"), stage.read(AGENT));
        stage.write(
            package.join("package.json"),
            r#"{"name": "@qoder-ai/qodercli", "version": "0.0.1"}"#,
        );
        stage.merge(package.join("package.json"), entry);
        assert_contains(
            &stage.run(&["bridge", "login", "qoder"]).ok().stderr,
            "version 0.0.1 is installed",
        );
        assert_contains(&stage.run(&["doctor"]).stdout, "agent qoder: 1 model");
    }
}

#[test]
fn install_and_uninstall_run_npm_with_fixed_arguments() {
    let stage = stage();
    assert_contains(
        &stage.run(&["bridge", "install", "minimax-code"]).exits(2).stderr,
        "`npm` is not on PATH",
    );
    let line = format!(
        "echo \"$@\" >> npm.log; [ $1 = uninstall ] || ln -s '{AGENT}' \"$SCRIPT/bin/mcode\""
    );
    program(&stage, "bin/npm", &line);
    assert_contains(
        &stage.run(&["bridge", "install", "minimax-code"]).ok().stdout,
        "qi bridge login minimax-code",
    );
    assert_contains(
        &stage.run(&["bridge", "uninstall", "minimax-code"]).exits(1).stderr,
        "bin/mcode is still there",
    );
    std::fs::remove_file(stage.root.join("bin/mcode")).unwrap();
    stage.run(&["bridge", "uninstall", "minimax-code"]).ok();
    let install = "install --global @minimax-ai/code@0.6.0 \
                   --allow-scripts=@minimax-ai/code,better-sqlite3 --ignore-scripts=false";
    assert_eq!(
        stage.read("npm.log").lines().take(2).collect::<Vec<_>>(),
        [install, "uninstall --global @minimax-ai/code"]
    );
    assert_contains(
        &stage.run(&["bridge", "install", "openai"]).exits(2).stderr,
        "`openai` is not an agent",
    );
}
