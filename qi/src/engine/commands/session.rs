//! The simple commands on the current session.

use anyhow::{Context, Result, ensure};

use crate::backend::engine::Job;
use crate::base::text;
use crate::protocol::{Choice, Event};
use crate::session::{Entry, Kind, NodeId, Session};

pub fn new(job: &Job, _: &str) -> Result<()> {
    job.report(job.after_stopping().new_session()?, "New session.");
    Ok(())
}

pub fn name(job: &Job, name: &str) -> Result<()> {
    if !name.is_empty() {
        job.engine.set_name(name, "user")?;
    }
    let name = job.engine.status().name.context("usage: /name <name>")?;
    job.engine.inform(format!("This session is called {name}."));
    Ok(())
}

/// The text of a message that the user wrote.
pub(super) fn prompt_at(session: &Session, node: NodeId) -> Option<String> {
    match (session.nodes()[node].kind == Kind::User).then(|| session.entry(node))? {
        Ok(Entry::Message(message)) => Some(message.text().to_string()),
        _ => None,
    }
}

pub fn fork(job: &Job, argument: &str) -> Result<()> {
    let prompts: Vec<_> = {
        let session = &job.engine.conversation().session;
        session
            .branch()
            .into_iter()
            .filter_map(|node| Some((session.nodes()[node].clone(), prompt_at(session, node)?)))
            .collect()
    };
    ensure!(!prompts.is_empty(), "there is no message to fork from yet");
    let choices = || {
        prompts
            .iter()
            .map(|(node, text)| Choice::new(&*node.id, text::one_line(text, 200), ""))
            .collect()
    };
    let wanted = if argument.is_empty() {
        job.choose("Fork from before", "", choices(), Some(prompts.len() - 1))
    } else {
        Some(argument.into())
    };
    let Some(wanted) = wanted else { return Ok(()) };
    let numbered =
        wanted.parse::<usize>().ok().and_then(|number| prompts.get(number.checked_sub(1)?));
    let found = numbered.or_else(|| prompts.iter().find(|(node, _)| node.id.starts_with(&wanted)));
    let (node, text) = found.with_context(|| {
        format!("`{wanted}` is not one of your {} here", text::count(prompts.len(), "message"))
    })?;
    let done = job.after_stopping().fork(node.parent, None)?;
    job.report(done, "Forked into a new session.");
    if done {
        job.engine.emit(Event::Draft { text: text.clone() });
    }
    Ok(())
}

pub fn clone(job: &Job, name: &str) -> Result<()> {
    let job = job.after_stopping();
    let leaf = job.engine.conversation().session.position();
    job.report(
        job.fork(leaf, Some(name).filter(|name| !name.is_empty()))?,
        "Now in a copy of the session.",
    );
    Ok(())
}

pub fn compact(job: &Job, focus: &str) -> Result<()> {
    if !job.compact(focus)? {
        job.engine.inform("There is nothing to compact: the whole conversation is recent.");
    }
    Ok(())
}

fn path_argument(job: &Job, argument: &str) -> std::path::PathBuf {
    let paths = &job.engine.config().paths;
    paths.expand(argument.trim_start_matches('@').trim_matches(['"', '\'']), &paths.cwd)
}

pub fn export(job: &Job, file: &str) -> Result<()> {
    let file = if file.is_empty() {
        format!("qi-{}.jsonl", job.engine.status().session)
    } else {
        file.to_owned()
    };
    let path = path_argument(job, &file);
    if path.exists()
        && job.engine.capabilities.answers_questions
        && job.confirm(&format!("Replace {file}?"), "", false) != Some(true)
    {
        return Ok(());
    }
    job.engine.conversation().session.export(&path)?;
    job.engine.inform(format!("Exported to {file}."));
    Ok(())
}

pub fn import(job: &Job, file: &str) -> Result<()> {
    ensure!(!file.is_empty(), "usage: /import <file>");
    job.report(
        job.after_stopping().import(&path_argument(job, file))?,
        "Imported as a new session.",
    );
    Ok(())
}

pub fn copy(job: &Job, _: &str) -> Result<()> {
    let answer =
        job.engine.conversation().last_answer().context("there is no answer to copy yet")?;
    job.engine.emit(Event::Clipboard { text: answer });
    job.engine.inform("Copied the last answer.");
    Ok(())
}
