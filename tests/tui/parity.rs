//! Front ends only draw.

use serde_json::json;

use super::{tui, world};
use crate::pty::{CTRL_D, Terminal};
use crate::support::{Reply, World, assert_contains};

const PROMPT: &str = "fix calc.py";

fn session_after(drive: impl Fn(&World)) -> String {
    let world = world();
    world.write("calc.py", "a - b\n");
    world.provider.play([
        Reply::say("Editing.")
            .thinking("It subtracts.")
            .and_call("edit", json!({"path": "calc.py", "old_text": "-", "new_text": "+"})),
        Reply::bash("cat calc.py"),
        Reply::say("Fixed."),
    ]);
    drive(&world);
    world.redact(&world.session().iter().map(|entry| format!("{entry}\n")).collect::<String>())
}

fn leave(mut terminal: Terminal) {
    terminal.send(CTRL_D);
    assert_eq!(terminal.finish(), 0);
}

#[test]
fn one_scenario_saves_the_same_session_through_each_front_end() {
    let printed = session_after(|world| drop(world.run(&["-p", PROMPT]).ok()));
    assert_contains(&printed, "a + b");
    let in_repl = session_after(|world| {
        let terminal = Terminal::repl(world, &[]);
        terminal.ask(PROMPT, "Fixed.");
        leave(terminal);
    });
    let in_tui = session_after(|world| {
        let terminal = tui(world);
        terminal.enter(PROMPT);
        terminal.shows("↑300");
        leave(terminal);
    });
    assert_eq!(in_repl, printed);
    assert_eq!(in_tui, printed);
}
