//! `/tree`: every branch of the session, and a jump to any point.

use anyhow::{Result, ensure};

use super::session::prompt_at;
use crate::backend::engine::Job;
use crate::base::text;
use crate::message::Message;
use crate::protocol::describe::subject;
use crate::protocol::{Action, Choice, Event, Form, Picker};
use crate::session::{Entry, Kind, NodeId, Session};

const FILTERS: [&str; 5] = ["default", "no-tools", "mine", "labelled", "all"];

const ACTIONS: &[Action] = &[
    Action::on_choice("label", "tree.label"),
    Action::on_list(FILTERS[0], "tree.default"),
    Action::on_list(FILTERS[1], "tree.noTools"),
    Action::on_list(FILTERS[2], "tree.mine"),
    Action::on_list(FILTERS[3], "tree.labelled"),
    Action::on_list(FILTERS[4], "tree.all"),
    Action::on_list("next", "tree.nextFilter"),
    Action::on_list("previous", "tree.previousFilter"),
    Action::on_list("times", "tree.times"),
];

fn describe(entry: &Entry) -> Option<String> {
    Some(match entry {
        Entry::Message(message) => match &**message {
            Message::User(user) => format!("you: {}", text::one_line(&user.text, 200)),
            Message::Assistant(reply) => {
                format!(
                    "qi: {}",
                    Some(text::one_line(&reply.text(), 200)).filter(|text| !text.is_empty())?
                )
            }
            Message::Tool(result) => {
                format!("{} {}", result.tool, text::one_line(&subject(&result.args), 200))
            }
        },
        Entry::Compaction { .. } => "[compaction]".into(),
        Entry::BranchSummary { .. } => "[summary of another branch]".into(),
        Entry::Model { provider, id } => format!("[model {provider}/{id}]"),
        Entry::Thinking(level) => format!("[thinking {level}]"),
        Entry::Name(name) => format!("[named {name}]"),
        Entry::Label { .. } => "[label]".into(),
        Entry::Custom { kind, .. } => format!("[{kind}]"),
        Entry::Unknown => "[unknown entry]".into(),
    })
}

fn passes(session: &Session, node: NodeId, filter: &str) -> bool {
    let kind = session.nodes()[node].kind;
    let spoken =
        matches!(kind, Kind::User | Kind::Assistant | Kind::Compaction | Kind::BranchSummary);
    match filter {
        "default" => spoken || kind == Kind::Tool,
        "no-tools" => spoken,
        "mine" => kind == Kind::User,
        "labelled" => session.label(node).is_some(),
        _ => true,
    }
}

/// The rows in depth-first order, indented only where the tree forks, and the row of the current
/// position.
fn rows(session: &Session, filter: &str, with_times: bool) -> Result<(Vec<Choice>, Option<usize>)> {
    let nodes = session.nodes();
    let root = nodes.len();
    // Hidden nodes are passed through, so each shown node hangs from its nearest shown ancestor.
    let mut shown_as = vec![root; root];
    let mut children = vec![Vec::new(); root + 1];
    for (at, node) in nodes.iter().enumerate() {
        shown_as[at] = node.parent.map_or(root, |parent| shown_as[parent]);
        if passes(session, at, filter)
            && let Some(text) = describe(&session.entry(at)?)
        {
            children[shown_as[at]].push((at, text));
            shown_as[at] = at;
        }
    }
    let here = session.position().map(|position| shown_as[position]);
    let mut choices = Vec::new();
    let mut current = None;
    let mut stack = vec![(root, String::new(), 0, false)];
    while let Some((node, text, depth, opens_branch)) = stack.pop() {
        if node != root {
            let label = session.label(node).map(|label| {
                if with_times {
                    format!("[{} {}] ", label.text, label.time)
                } else {
                    format!("[{}] ", label.text)
                }
            });
            let indent = "│ ".repeat(usize::min(depth, 10) - usize::from(opens_branch))
                + if opens_branch { "├ " } else { "" };
            current = if here == Some(node) { Some(choices.len()) } else { current };
            let note = if here == Some(node) { "you are here" } else { "" };
            choices.push(Choice::new(
                &*nodes[node].id,
                format!("{indent}{}{text}", label.unwrap_or_default()),
                note,
            ));
        }
        let forks = children[node].len() > 1;
        stack.extend(
            children[node]
                .drain(..)
                .rev()
                .map(|(child, text)| (child, text, depth + usize::from(forks), forks)),
        );
    }
    Ok((choices, current))
}

pub fn tree(job: &Job, _: &str) -> Result<()> {
    let engine = &job.engine;
    ensure!(
        engine.conversation().session.nodes().iter().any(|node| node.kind == Kind::User),
        "the session is still empty"
    );
    let mut filter = 0;
    let mut with_times = false;
    let mut query = String::new();
    let id = loop {
        let (choices, current) = rows(&engine.conversation().session, FILTERS[filter], with_times)?;
        let picker =
            Picker { choices, current, actions: ACTIONS.to_vec(), query, is_strict: false };
        let Some(answer) =
            job.ask(&format!("Go on from ({})", FILTERS[filter]), "", Form::Pick(picker))
        else {
            return Ok(());
        };
        query = answer.query;
        match answer.action.as_deref() {
            None => break answer.value,
            Some("times") => with_times = !with_times,
            Some("next") => filter = (filter + 1) % FILTERS.len(),
            Some("previous") => filter = (filter + FILTERS.len() - 1) % FILTERS.len(),
            Some("label") => {
                if let Some(label) = job.input("Label; empty removes it", "") {
                    engine.set_label(&answer.value, &label)?;
                }
            }
            Some(name) => filter = FILTERS.iter().position(|known| *known == name).unwrap_or(0),
        }
    };
    let job = job.after_stopping();
    // Choosing one's own message means asking it differently, so the jump is to just before it.
    let (target, draft) = {
        let session = &engine.conversation().session;
        let node = session.find(&id);
        let draft = node.and_then(|node| prompt_at(session, node));
        (
            if draft.is_some() { node.and_then(|node| session.nodes()[node].parent) } else { node },
            draft,
        )
    };
    let offer = !engine.config().settings.branch_summary.skip_prompt
        && !job.left_behind(target)?.is_empty();
    let summarize = if offer {
        job.confirm("Bring along a summary of the branch that you leave?", "", false)
    } else {
        Some(false)
    };
    let Some(summarize) = summarize else { return Ok(()) };
    let done = job.jump(target, summarize)?;
    job.report(done, "Moved. The other branch is still in /tree.");
    if done && let Some(text) = draft {
        engine.emit(Event::Draft { text });
    }
    Ok(())
}
