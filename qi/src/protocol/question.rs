//! Questions for the user, and their answers.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Diff, ToolCall};
use crate::base::text;

/// A question that waits for [`Command::Answer`](super::Command::Answer).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct OpenQuestion {
    /// The id to answer it by.
    pub id: u64,
    /// The question.
    pub question: Question,
}

/// What the user is asked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Question {
    /// The question in one line.
    pub title: String,
    /// Longer text to read before answering, such as a command.
    pub detail: String,
    /// A change to read before answering.
    pub diff: Option<Diff>,
    /// How the answer is given.
    pub form: Form,
    /// The call that waits for this answer as its permission.
    pub call: Option<ToolCall>,
}

impl Question {
    /// Says what is wrong with an answer that the question does not offer.
    pub(crate) fn check(&self, answer: &Answer) -> Result<(), String> {
        let offered: Vec<&str> = match (&self.form, &answer.action) {
            (Form::Pick(picker), action) => {
                let known =
                    picker.actions.iter().find(|known| Some(&*known.name) == action.as_deref());
                match (action, known) {
                    (Some(name), None) => return Err(format!("the list has no action `{name}`")),
                    (_, Some(action)) if !action.needs_choice => return Ok(()),
                    _ => picker.choices.iter().map(|choice| choice.value.as_str()).collect(),
                }
            }
            (_, Some(_)) => return Err("only a list has actions".into()),
            (Form::Confirm { .. }, None) => vec!["yes", "no"],
            (Form::Input { .. } | Form::Editor { .. }, None) => return Ok(()),
        };
        if offered.contains(&answer.value.as_str()) {
            return Ok(());
        }
        Err(format!(
            "`{}` is not one of the choices: {}",
            answer.value,
            text::one_line(&offered.join(", "), 200)
        ))
    }
}

/// How an answer is given.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Form {
    /// The answer is `yes` or `no`.
    Confirm {
        /// Whether a bare Enter means yes.
        default: bool,
    },
    /// The answer is one line.
    Input {
        /// The answer that a bare Enter gives.
        default: String,
        /// Whether the answer must not be shown.
        secret: bool,
    },
    /// The answer is a longer text.
    Editor {
        /// The text to start from.
        prefill: String,
    },
    /// The answer is the value of a choice.
    Pick(Picker),
}

/// A list to choose from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Picker {
    /// The choices, in order.
    pub choices: Vec<Choice>,
    /// The index of the choice to start on.
    pub current: Option<usize>,
    /// What can be done besides choosing.
    pub actions: Vec<Action>,
    /// The filter to start with, when the list is shown again after an action.
    pub query: String,
    /// Whether the list comes unasked, so that what is typed may be meant as a message. Only the
    /// start of a choice may then pick it.
    pub is_strict: bool,
}

impl Picker {
    /// The indices of the choices whose value or label starts with `typed`, one that is typed in
    /// full first. Matched loosely, "never" would fit "Yes, and every…".
    pub fn starting_with(&self, typed: &str) -> Vec<usize> {
        let typed = typed.trim_end().to_lowercase();
        // "Yes," is a plain yes too, though only the longer label has the comma.
        let typed = typed
            .strip_suffix(',')
            .filter(|word| !word.is_empty())
            .map_or(typed.clone(), str::to_owned);
        let words = |at: &usize| {
            [&self.choices[*at].value, &self.choices[*at].label].map(|word| word.to_lowercase())
        };
        let fits = |at: &usize| words(at).iter().any(|word| word.starts_with(&typed));
        let mut fitting: Vec<_> = (0..self.choices.len()).filter(fits).collect();
        fitting.sort_by_key(|at| !words(at).contains(&typed));
        fitting
    }
}

/// One entry of a list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Choice {
    /// The answer that picks it.
    pub value: String,
    /// Its name for the user.
    pub label: String,
    /// A remark to show beside the label.
    pub detail: String,
}

impl Choice {
    /// A choice with these three texts.
    pub fn new(
        value: impl Into<String>,
        label: impl Into<String>,
        detail: impl Into<String>,
    ) -> Self {
        Self { value: value.into(), label: label.into(), detail: detail.into() }
    }
}

/// Something that can be done in a list besides choosing, such as sorting it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Action {
    /// One word, which is also how it is typed.
    pub name: Cow<'static, str>,
    /// Its name in the key map.
    pub binding: Cow<'static, str>,
    /// Whether it acts on a choice.
    pub needs_choice: bool,
}

impl Action {
    pub(crate) const fn on_list(name: &'static str, binding: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), binding: Cow::Borrowed(binding), needs_choice: false }
    }

    pub(crate) const fn on_choice(name: &'static str, binding: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), binding: Cow::Borrowed(binding), needs_choice: true }
    }
}

/// What the user has answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// The text typed, or the value of the choice.
    pub value: String,
    /// The name of the action, if one was taken.
    #[serde(default)]
    pub action: Option<String>,
    /// The filter that the list had.
    #[serde(default)]
    pub query: String,
}

impl Answer {
    /// A plain answer, with no action.
    pub fn new(value: impl Into<String>) -> Self {
        Self { value: value.into(), ..Self::default() }
    }
}
