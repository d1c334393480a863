//! Typing while a run goes on.

use super::{at_each_size, open, tui, world};
use crate::support::{Gate, Reply};

#[test]
fn steering_follows_the_round_and_a_follow_up_follows_the_run() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        let gate = Gate::default();
        let first = Reply::say("Looking.").and_call("ls", serde_json::json!({})).held_by(&gate);
        world.provider.play([first, Reply::say("Steered."), Reply::say("Followed.")]);
        let terminal = open(world, &[], size);
        terminal.enter("go");
        terminal.shows("Looking.");
        terminal.send("然后 🎉\x1b\r向左\r");
        let queued = terminal.shows("steer: 向左\n follow-up");
        gate.open();
        assert!(!terminal.shows("Followed.").contains("follow-up:"));
        assert_eq!(
            [1, 2].map(|at| world.provider.request(at).last_prompt().to_owned()),
            ["向左", "然后 🎉"]
        );
        vec![queued]
    }));
}

#[test]
fn a_long_queue_is_counted_and_can_be_taken_back() {
    let world = world();
    world.provider.play([Reply::say("Looking.").stall()]);
    let terminal = tui(&world);
    terminal.enter("go");
    terminal.shows("Looking.");
    terminal.send("a\rb\rc\rd\r");
    terminal.shows("steer: b\n … 2 more queued");
    terminal.press("alt+up");
    assert!(!terminal.drafts("a\n\n   b\n\n   c\n\n   d").contains("steer:"));
}

#[test]
fn stopping_keeps_the_partial_answer_and_hands_the_queue_back() {
    for key in ["esc", "ctrl+c"] {
        let world = world();
        world.provider.play([Reply::say("Half an").stall()]);
        let terminal = tui(&world);
        terminal.enter("go");
        terminal.shows("Half an");
        terminal.enter("later");
        terminal.shows("steer: later");
        terminal.press(key);
        terminal.shows("Half an\n\n Stopped.");
        terminal.drafts("later");
    }
}
