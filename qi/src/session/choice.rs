//! Which session a process starts in.

/// Which session to start in.
#[derive(Clone, Debug, Default)]
pub struct SessionChoice {
    pub source: Source,
    pub name: Option<String>,
    /// Whether everything stays in memory.
    pub unsaved: bool,
}

/// Where the session comes from.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Source {
    #[default]
    New,
    /// It is the newest of this directory.
    Latest,
    /// It is named by a path, an id or the start of one.
    Named(String),
    /// It has exactly this id, and is created if need be.
    Id(String),
    Fork(String),
    /// The user picks it.
    Ask,
}
