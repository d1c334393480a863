//! Branches and labels. Only a picker makes them, so the files are built with the library and
//! resumed with the binary.

use qi::internal::Message;
use qi::internal::{Entry, Label, Session};
use qi::protocol::Assistant;

use super::{chat, listed};
use crate::support::World;

#[test]
fn a_fork_takes_the_active_branch_with_labels_and_a_name_set_on_another() {
    let world = World::new();
    let mut session = Session::new(&world.work, Some(&world.agent.join("sessions")), Some("base"));
    let mut exchange = |prompt: &str| {
        session.append(&Entry::message(Message::user(prompt))).unwrap();
        session.append(&Entry::message(Message::Assistant(Assistant::says("ok")))).unwrap()
    };
    let trunk = exchange("trunk");
    let _ = exchange("left behind");
    let target = session.nodes()[trunk].id.to_string();
    let label = Some(Label { text: "good".into(), time: String::new() });
    session.append(&Entry::Label { target: target.clone(), label }).unwrap();
    session.append(&Entry::Name("Trial".into())).unwrap();
    session.jump(Some(trunk));
    session.append(&Entry::message(Message::user("taken"))).unwrap();
    drop(session);

    assert_eq!(
        chat(&world, &["--fork", "base"], "next", "ok").texts("user"),
        ["trunk", "taken", "next"]
    );
    let path = listed(&world)[0]["path"].as_str().unwrap().to_owned();
    let fork = Session::peek(path.as_ref()).unwrap();
    assert_ne!(fork.id(), "base");
    assert_eq!(
        (fork.name(), fork.label(fork.find(&target).unwrap()).unwrap().text.as_str()),
        (Some("Trial"), "good")
    );
    assert!(!world.read(path).contains("left behind"));
}
