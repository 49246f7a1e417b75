//! The state machine. It does no I/O and reads no clock.

mod history;
mod pending;
mod prompt;
pub(super) mod record;
mod recovery;
mod replies;

use std::time::SystemTime;
use std::{fmt, mem};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use self::history::History;
pub(crate) use self::pending::{Mark, PendingCall};
use self::pending::{Pending, result_block};
pub use self::prompt::Prompt;
pub use self::replies::CutOff;
use super::call::told;
use super::{Call, CallResult, Decision};
use crate::api::{Body, MAX_REQUEST_BYTES, Thread};
use crate::message_error::message_error;
use crate::tool::Failure;

/// Results stop this far short of the request limit, so that the model can still be told and answer.
const ROOM_TO_FINISH: usize = 500_000;
/// What an error result takes.
const ROOM_PER_CALL: usize = 300;

/// Everything about one exchange with the model: its history, its container and its pending calls.
///
/// It is a plain value that is valid at every moment. [`Agent::ask`](crate::Agent::ask) and
/// [`Agent::resume`](crate::Agent::resume) advance it; serde stores it as versioned JSON.
///
/// ```text
///            ask               a reply with calls
/// Question ───────▶ Request ─────────────────────▶ Calls
///     ▲              │ ▲ ▲                           │
///     └──────────────┘ └─┤◀──────────────────────────┘
///      a final reply   pause_turn,     the last answer
///                      a cut-off reply
/// ```
///
/// To drive it from a workflow engine, do what [`next`](Self::next) says:
///
/// ```
/// use toolwright::{Conversation, Next, Output, Reply};
///
/// let mut conversation = Conversation::new();
/// conversation.ask("What time is it?")?;
/// assert_eq!(conversation.next(), Next::Request); // send `messages_json()` and `container()`
///
/// let reply = br#"{"stop_reason":"tool_use","content":[{"type":"tool_use","id":"t1","name":"now","input":{}}]}"#;
/// conversation.receive(Reply::from_json(reply)?)?;
/// assert_eq!(conversation.next(), Next::Calls);
///
/// conversation.answer("t1", Ok(Output::Text("noon".into())))?;
/// assert_eq!(conversation.next(), Next::Request);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Conversation {
    history: History,
    pending: Pending,
    pub(super) definitions: Definitions,
    pub(super) state: State,
    #[cfg(feature = "local")]
    pub(super) worker: super::driver::WorkerSlot,
}

/// What a [`Conversation`] waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// A question from the user: it is new, finished or abandoned.
    Question,
    /// A reply from the API.
    Request,
    /// Answers to its [pending calls](Conversation::pending_calls).
    Calls,
}

/// The `system` and `tools` arrays as they are sent. Either may be absent.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definitions {
    #[serde(with = "record::json_text")]
    pub system: Bytes,
    #[serde(with = "record::json_text")]
    pub tools: Bytes,
}

/// The part that is small enough to store whole at every step.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    id: String,
    phase: Phase,
    pub container: Option<String>,
    pub thread: Thread,
    /// Scripts and other server calls that have no result yet.
    open: Vec<ServerCall>,
    /// A thinking block's signature covers the definitions, so they can no longer change.
    has_thinking: bool,
    /// A paused script's patience counts from here.
    pub replied_at: Option<SystemTime>,
    pub ran_local_script: bool,
    /// How often the end of the history was taken back, which a store must notice.
    retractions: u32,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    #[default]
    Idle,
    Asked,
    Working,
    Answered(String),
}

#[derive(Clone, Serialize, Deserialize)]
struct ServerCall {
    id: String,
    name: String,
}

impl Conversation {
    /// An empty conversation.
    pub fn new() -> Self {
        Self {
            history: History::default(),
            pending: Pending::default(),
            definitions: Definitions::default(),
            state: State { id: format!("conv_{:032x}", fastrand::u128(..)), ..State::default() },
            #[cfg(feature = "local")]
            worker: Default::default(),
        }
    }

    /// A random id, which stays the same in clones and checkpoints. It is not a secret.
    pub fn id(&self) -> &str {
        &self.state.id
    }

    /// What it waits for.
    pub fn next(&self) -> Next {
        match self.state.phase {
            _ if self.pending.unanswered > 0 => Next::Calls,
            Phase::Asked | Phase::Working => Next::Request,
            Phase::Idle | Phase::Answered(_) => Next::Question,
        }
    }

    /// The calls that have no result yet.
    pub fn pending_calls(&self) -> impl Iterator<Item = &Call> {
        self.pending.open().map(|(_, pending)| &pending.call)
    }

    /// The id of the hosted sandbox's container, once there is one.
    pub fn container(&self) -> Option<&str> {
        self.state.container.as_deref()
    }

    /// The history, as the `messages` array of a request.
    pub fn messages_json(&self) -> String {
        format!("[{}]", self.history.messages_from(0).collect::<Vec<_>>().join(","))
    }

    /// Adds a question without sending it, in place of any that has had no reply. Fails for an empty
    /// or oversized one, and while calls or a script are unfinished.
    pub fn ask(&mut self, prompt: impl Into<Prompt>) -> Result<(), UsageError> {
        if self.next() == Next::Calls || self.has_open_server_call() {
            return Err(UsageError::new(
                "the conversation is in the middle of its calls, so it cannot take a question: finish them \
                 with `agent.resume(&mut conversation)`, or give them up with `conversation.abandon()`",
            ));
        }
        let blocks = prompt.into().into_blocks();
        let bytes: usize = blocks.iter().map(Bytes::len).sum();
        if bytes == 0 {
            return Err(UsageError::new("the prompt is empty: give it text or an attachment"));
        }
        if self.request_bytes() + bytes > MAX_REQUEST_BYTES {
            return Err(UsageError::new(format!(
                "a prompt of {bytes} bytes would take the request past the API's 32 MB: send less, or start a new conversation"
            )));
        }
        self.withdraw_unanswered_question();
        self.history.push("user", blocks);
        self.state.phase = Phase::Asked;
        self.state.thread.excuse_loss();
        Ok(())
    }

    /// Records a person's decision on a call that waits for approval. Resuming acts on it.
    pub fn decide(&mut self, call_id: &str, decision: Decision) -> Result<(), UsageError> {
        let call = self.position(call_id)?;
        match decision {
            Decision::Allow => self.mark(Mark::Approved { call, arguments: None }),
            Decision::Edit(arguments) => {
                self.mark(Mark::Approved { call, arguments: Some(arguments.to_string()) })
            }
            Decision::Deny(_) if self.pending.calls[call].started => {
                _ = self.record(call, &Err(told::interrupted()))
            }
            Decision::Deny(reason) => _ = self.record(call, &Err(told::denied(&reason))),
        }
        Ok(())
    }

    /// Gives a pending call its result. A script's call takes only text.
    pub fn answer(&mut self, call_id: &str, result: CallResult) -> Result<(), UsageError> {
        let index = self.position(call_id)?;
        self.record(index, &super::dispatch::readable_by(&self.pending.calls[index].call, result));
        Ok(())
    }

    /// Tells the model something in the user's turn.
    fn note(&mut self, text: &str) {
        self.history.push("user", Prompt::new(text).into_blocks());
    }

    fn position(&self, call_id: &str) -> Result<usize, UsageError> {
        let found = self.pending.open().find(|(_, pending)| pending.call.id() == call_id);
        found.map(|(index, _)| index).ok_or_else(|| {
            UsageError::new(format!(
                "no pending call has the id `{call_id}`: `pending_calls()` lists those that wait"
            ))
        })
    }
}

/// What the driver needs beyond the public steps.
impl Conversation {
    pub(super) fn open_calls(&self) -> impl Iterator<Item = (usize, &PendingCall)> {
        self.pending.open()
    }

    pub(super) fn has_open_server_call(&self) -> bool {
        !self.state.open.is_empty()
    }

    pub(super) fn is_freshly_asked(&self) -> bool {
        self.state.phase == Phase::Asked
    }

    pub(super) fn final_text(&self) -> Option<&str> {
        if let Phase::Answered(text) = &self.state.phase { Some(text) } else { None }
    }

    pub(super) fn send_messages(&self, first: usize, body: &mut Body) {
        self.history.send_from(first, body);
    }

    /// Takes an agent's definitions where that is safe: between questions, unless thinking binds
    /// the old ones.
    pub(super) fn adopt(&mut self, definitions: &Definitions) {
        let may_change = self.is_freshly_asked() || self.definitions == Definitions::default();
        if may_change && !self.state.has_thinking && self.definitions != *definitions {
            self.definitions = definitions.clone();
            self.state.thread.restart();
        }
    }

    pub(super) fn mark(&mut self, mark: Mark) {
        if self.pending.apply(mark) && self.pending.unanswered == 0 {
            let calls = mem::take(&mut self.pending).calls;
            self.history.push("user", calls.into_iter().filter_map(|pending| pending.result));
        }
    }

    /// Answers a call. Returns the failure that stands in for a result that no request could hold.
    pub(super) fn record(&mut self, index: usize, result: &CallResult) -> Option<Failure> {
        let call = &self.pending.calls.get(index)?.call;
        let mut block = result_block(call, result);
        let needed = self.request_bytes()
            + block.len()
            + self.pending.unanswered * ROOM_PER_CALL
            + ROOM_TO_FINISH;
        let failure = (block.len() > ROOM_PER_CALL && needed > MAX_REQUEST_BYTES)
            .then(|| told::too_large(block.len(), "this conversation has room for"));
        if let Some(failure) = &failure {
            block = result_block(call, &Err(failure.clone()));
        }
        self.mark(Mark::Answered { call: index, result: block });
        failure
    }

    fn request_bytes(&self) -> usize {
        self.definitions.system.len()
            + self.definitions.tools.len()
            + self.history.bytes()
            + self.pending.result_bytes
    }
}

impl Default for Conversation {
    fn default() -> Self {
        Self::new()
    }
}

/// Shows no content, which is users' data.
impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Conversation")
            .field("id", &self.id())
            .field("messages", &self.history.messages())
            .field("next", &self.next())
            .finish_non_exhaustive()
    }
}

/// A [`Conversation`] was asked for a step that it cannot take now, and is unchanged. The message
/// names the remedy.
#[derive(Clone)]
pub struct UsageError(String);

impl UsageError {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

message_error!(UsageError);
