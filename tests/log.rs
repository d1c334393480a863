//! `QI_LOG`.

use crate::support::{Reply, World, assert_contains};

const SECRET: &str = "Zq81mVt4\"LwPe72Rk\\Hs09XbNc53JdGy6A";

#[test]
fn the_log_tells_of_requests_retries_and_tools_and_holds_no_secret() {
    let world = World::new().with_env("QI_LOG", "trace").with_env("DEPLOY_TOKEN", SECRET);
    let failure = Reply::fail(503, &format!("busy, says {SECRET}"));
    world.provider.play([failure, Reply::bash("echo $DEPLOY_TOKEN"), Reply::say("Done.")]);
    let run = world.run(&["-p", SECRET]).ok();
    assert_eq!(run.stdout, "Done.\n");
    for part in ["request", "status=503", "retry", "tool ended", "elapsed", "run ended"] {
        assert_contains(&run.stderr, part);
    }
    let log: Vec<_> = run.stderr.lines().filter(|line| !line.starts_with("qi: ")).collect();
    assert_contains(&log.join("\n"), "busy, says [key hidden by qi]");
    assert!(!run.stderr.contains("LwPe72Rk"), "{}", run.stderr);
}

#[test]
fn a_filter_narrows_the_log_and_a_broken_one_is_refused() {
    let world = World::new().with_env("QI_LOG", "warn");
    world.provider.play([Reply::say("Done.")]);
    assert_eq!(world.run(&["-p", "go"]).ok().stderr, "");
    assert_contains(
        &World::new().with_env("QI_LOG", "qi=loud").run(&["-p", "go"]).exits(2).stderr,
        "QI_LOG",
    );
}
