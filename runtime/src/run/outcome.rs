//! How a run ends.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use super::{BoxError, Call, Conversation, CutOff, Summary, UsageError};
use crate::api::ApiError;

use crate::tool::DefinitionError;

/// The model's finished answer. `T` is the type given to [`Run::typed`](crate::Run::typed).
#[derive(Debug)]
pub struct Answer<T = ()> {
    pub(super) text: String,
    pub(super) value: T,
    pub(super) summary: Summary,
    pub(super) conversation: Conversation,
}

impl<T> Answer<T> {
    /// The text that closes the last reply. It is empty if the model had nothing to add.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The typed answer.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// Takes the typed answer.
    pub fn into_value(self) -> T {
        self.value
    }

    /// The run's totals.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The conversation as the run left it.
    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// Takes the conversation, to ask a follow-up question.
    pub fn into_conversation(self) -> Conversation {
        self.conversation
    }
}

/// A run ended without an answer. Its finished work is in the conversation, which can go on.
///
/// ```no_run
/// # async fn demo(agent: toolwright::Agent) {
/// use toolwright::Reason;
///
/// match agent.run("Close the books").await {
///     Ok(answer) => println!("{}", answer.text()),
///     Err(error) if matches!(error.reason(), Reason::Api(api) if api.is_transient()) => {
///         let mut conversation = error.into_conversation();
///         let second_try = agent.resume(&mut conversation).await;
///     }
///     Err(error) => eprintln!("{error}"),
/// }
/// # }
/// ```
pub struct RunError(Box<(Reason, Summary, Conversation)>);

impl RunError {
    pub(super) fn new(reason: Reason, summary: Summary, conversation: Conversation) -> Self {
        Self(Box::new((reason, summary, conversation)))
    }

    /// Why the run ended.
    pub fn reason(&self) -> &Reason {
        &self.0.0
    }

    /// The run's totals.
    pub fn summary(&self) -> &Summary {
        &self.0.1
    }

    /// The conversation as the run left it.
    pub fn conversation(&self) -> &Conversation {
        &self.0.2
    }

    /// Takes the conversation, to resume it.
    pub fn into_conversation(self) -> Conversation {
        self.0.2
    }
}

/// Why a run ended without an answer.
#[derive(Debug)]
#[non_exhaustive]
pub enum Reason {
    /// A request failed, after any retries.
    Api(ApiError),
    /// The reply was truncated or refused, or ended for a reason that is not known.
    CutOff(CutOff),
    /// The run reached one of the agent's limits. Resuming gives it as much again.
    Limit(Limit),
    /// These calls wait for [`Conversation::decide`].
    NeedsApproval(Vec<Call>),
    /// The hosted container died while a script was paused in it. [`Conversation::abandon`] frees
    /// the conversation for a new question.
    ContainerLost(ApiError),
    /// A pending call is for a tool of this name, which was offered earlier and which this agent lacks.
    MissingTool(String),
    /// The [`Checkpoint`](crate::Checkpoint) failed.
    Checkpoint(BoxError),
    /// The system refused a thread for the local sandbox's worker.
    Sandbox(BoxError),
    /// The type given to [`Run::typed`](crate::Run::typed) has a schema that the API would refuse.
    AnswerSchema(DefinitionError),
    /// The final text does not fit the type given to [`Run::typed`](crate::Run::typed).
    AnswerMismatch {
        /// What the model wrote.
        text: String,
        /// Where it does not fit.
        error: serde_json::Error,
    },
    /// The conversation cannot take this step now.
    Usage(UsageError),
}

/// A limit that an [`AgentBuilder`](crate::AgentBuilder) sets, with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// `max_turns`.
    Turns(u32),
    /// `max_pauses`.
    Pauses(u32),
    /// `max_total_tokens`.
    Tokens(u64),
    /// `max_duration`.
    Duration(Duration),
}

impl From<UsageError> for Reason {
    fn from(error: UsageError) -> Self {
        Self::Usage(error)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Turns(turns) => write!(f, "`max_turns` ({turns})"),
            Self::Pauses(pauses) => write!(f, "`max_pauses` ({pauses})"),
            Self::Tokens(tokens) => write!(f, "`max_total_tokens` ({tokens})"),
            Self::Duration(duration) => write!(f, "`max_duration` ({duration:?})"),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Api(error) => error.fmt(f),
            Self::CutOff(cut_off) => cut_off.fmt(f),
            Self::Limit(limit) => {
                write!(f, "the run reached {limit}: raise it, or resume the conversation")
            }
            Self::NeedsApproval(calls) => {
                let names: Vec<_> = calls.iter().map(Call::name).collect();
                write!(
                    f,
                    "calls wait for approval ({}): `decide` each on the conversation and resume it, or give the agent an `approver`",
                    names.join(", ")
                )
            }
            Self::ContainerLost(error) => write!(
                f,
                "the container died with a script paused in it: call `abandon` on the conversation and ask again ({error})"
            ),
            Self::MissingTool(name) => write!(
                f,
                "a call of `{name}` is pending, and this agent has no such tool: resume with an agent that has it, \
                 or `answer` the call or `abandon` the conversation"
            ),
            Self::Checkpoint(error) => {
                write!(f, "the run stopped because it cannot be saved: {error}")
            }
            Self::Sandbox(error) => error.fmt(f),
            Self::AnswerSchema(error) => write!(f, "the answer's type cannot be used: {error}"),
            Self::AnswerMismatch { error, .. } => {
                write!(f, "the answer does not fit its type: {error}")
            }
            Self::Usage(error) => error.fmt(f),
        }
    }
}

impl Error for Reason {}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.reason().fmt(f)
    }
}

/// Shows the message, because that is what `unwrap` and a failing `main` print.
impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for RunError {}
