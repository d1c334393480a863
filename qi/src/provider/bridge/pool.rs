//! The warm sessions. They are child processes, so like the process groups they are counted for qi
//! as a whole.

use parking_lot::Mutex;

use super::session::Session;
use crate::config::catalog::Agent;

struct IdleSession {
    provider: String,
    conversation: String,
    session: Session,
}

/// The least recently used comes first. A session is taken out while it serves a request.
static POOL: Mutex<Vec<IdleSession>> = Mutex::new(Vec::new());

pub fn take(agent: &Agent, conversation: &str) -> Option<Session> {
    let mut pool = POOL.lock();
    let at = pool
        .iter()
        .position(|warm| warm.provider == agent.name && warm.conversation == conversation)?;
    Some(pool.remove(at).session)
}

/// A side request names no conversation, so its session ends here.
pub fn keep(agent: &Agent, conversation: &str, session: Session) {
    if conversation.is_empty() {
        return;
    }
    let mut pool = POOL.lock();
    pool.push(IdleSession {
        provider: agent.name.clone(),
        conversation: conversation.to_owned(),
        session,
    });
    let own = pool.iter().enumerate().filter(|(_, warm)| warm.provider == agent.name);
    if own.clone().count() > agent.max_sessions {
        // One that waits for a tool, such as the caller of a child run, is about to be needed.
        let older =
            own.take(agent.max_sessions).min_by_key(|(_, warm)| warm.session.awaits_results());
        older.map(|(at, _)| at).map(|at| pool.remove(at));
    }
}

pub fn close(agent: &Agent) {
    POOL.lock().retain(|warm| warm.provider != agent.name);
}
