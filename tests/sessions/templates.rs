//! `prompts/<name>.md` as `/name arguments`.

use super::{chat, last_request};
use crate::support::{Reply, World, assert_contains};

#[test]
fn arguments_fill_the_placeholders() {
    let cases = [
        ("Review $1 for $2.", "src/a.rs \"data races\"", "Review src/a.rs for data races."),
        ("$@ | $ARGUMENTS", "a  'b c'", "a  'b c' | a  'b c'"),
        ("[$1][$2]", "only", "[only][]"),
        ("It costs $100 in $HOME.", "really", "It costs $100 in $HOME.\n\nreally"),
        ("$1 and $2", "$2 x", "$2 and x"),
        ("$1|$2|$3", r##"'C:\My Files' "#12 now" #3"##, r"C:\My Files|#12 now|#3"),
        ("$1|$2|$3", "it's Bob's \"bug", "it's|Bob's|\"bug"),
        ("$1|$2", "'don't stop' “two words”", "don't stop|two words"),
        ("---\ndescription: Fix: it\nargument-hint: [a] [b]\n---\nFix $1", "this", "Fix this"),
    ];
    let world = World::new();
    for (template, arguments, expected) in cases {
        world.write(".qi/prompts/go.md", template);
        assert_eq!(chat(&world, &[], &format!("/go {arguments}"), "ok").last_prompt(), expected);
    }
}

#[test]
fn the_projects_template_wins_over_the_users_and_a_built_in_over_both() {
    let world = World::new();
    world.write(world.agent.join("prompts/review.md"), "user's");
    assert_eq!(chat(&world, &[], "/review", "ok").last_prompt(), "user's");
    world.write(".qi/prompts/review.md", "project's");
    assert_eq!(chat(&world, &[], "/review", "ok").last_prompt(), "project's");
    assert_eq!(chat(&world, &["-na"], "/review", "ok").last_prompt(), "user's");
    world.write(".qi/prompts/help.md", "never sent");
    let help = world.run(&["-p", "/help"]).ok();
    assert_contains(&(help.stdout + &help.stderr), "/review");
    assert_eq!(world.provider.requests().len(), 3);
}

#[test]
fn a_template_takes_piped_input_and_a_bad_one_is_only_a_warning() {
    let world = World::new();
    world.write(".qi/prompts/review.md", "Review this diff.");
    world.write(".qi/prompts/broken.md", "---\ndescription: never closed");
    world.provider.play([Reply::say("ok")]);
    world.write(".qi/prompts/empty.md", "\n");
    let warnings = world.run_with_input(&["-p", "/review"], "+added").ok().stderr;
    for name in &["broken.md", "empty.md"] {
        assert_contains(&warnings, name);
    }
    let request = last_request(&world);
    assert!(
        request.last_prompt().contains("+added")
            && request.last_prompt().ends_with("Review this diff.")
    );
}
