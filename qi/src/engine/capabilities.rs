//! What a front end can do. The engine asks about these, and never about which front end it serves.

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// Python extensions read this as `ctx.mode`.
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub name: &'static str,
    /// Whether somebody answers any question, and sees a run that nobody has asked for.
    pub answers_questions: bool,
    /// Whether somebody can allow or refuse a tool call.
    pub answers_consent: bool,
    /// Whether a person types the messages. A program's text may come from anyone, so there `@path`
    /// and `!command` are plain words.
    pub has_keyboard: bool,
    /// Whether the process ends after one prompt, so that its budgets cover the whole process.
    pub is_single_prompt: bool,
    /// Whether the output of tools can be folded and unfolded.
    pub folds_tools: bool,
}

impl Capabilities {
    pub const PRINT: Self = Self {
        name: "print",
        answers_questions: false,
        answers_consent: false,
        has_keyboard: false,
        is_single_prompt: true,
        folds_tools: false,
    };
    pub const JSON: Self = Self { name: "json", ..Self::PRINT };
    pub const ACP: Self =
        Self { name: "rpc", answers_consent: true, is_single_prompt: false, ..Self::PRINT };
    pub const RPC: Self = Self { answers_questions: true, ..Self::ACP };
    pub const REPL: Self = Self { name: "repl", has_keyboard: true, ..Self::RPC };
    pub const TUI: Self = Self { name: "tui", folds_tools: true, ..Self::REPL };
}
