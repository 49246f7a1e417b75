//! One reply of the model, however it arrived.

use std::collections::HashSet;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::stream::Assembler;
use super::usage::WireUsage;
use super::{ApiError, Block, Usage};

/// Larger replies are refused: they could not be sent back.
pub(super) const MAX_REPLY_BYTES: usize = super::MAX_REQUEST_BYTES;

/// A reply of the Messages API, for driving a [`Conversation`](crate::Conversation) with a client
/// of your own.
///
/// ```
/// use toolwright::{Reply, StopReason};
///
/// let reply = Reply::from_json(br#"{"content":[{"type":"text","text":"Hi"}],"stop_reason":"end_turn"}"#)?;
/// assert_eq!(reply.stop_reason(), &StopReason::EndTurn);
/// # Ok::<(), toolwright::ApiError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Reply {
    pub(crate) id: Option<String>,
    pub(crate) blocks: Vec<Block>,
    pub(crate) stop_reason: StopReason,
    pub(crate) stop_details: Option<Value>,
    pub(crate) container: Option<String>,
    pub(crate) usage: Usage,
    pub(crate) fell_back: bool,
}

impl Reply {
    /// Reads the body of a plain response.
    pub fn from_json(body: &[u8]) -> Result<Self, ApiError> {
        let mut message: WireMessage = serde_json::from_slice(body).map_err(ApiError::malformed)?;
        let Some(content) = message.content.take() else {
            return Err(ApiError::from_event(body)
                .unwrap_or_else(|| ApiError::malformed("it has no `content`")));
        };
        Self::new(message, content.into_iter().map(|block| Box::<str>::from(block).into()))
    }

    /// Reads the body of a streamed response, in chunks of any size.
    pub fn from_stream<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Result<Self, ApiError> {
        let mut assembler = Assembler::new();
        for chunk in chunks {
            assembler.push(Bytes::copy_from_slice(chunk), None)?;
        }
        assembler.finish()
    }

    /// Why the reply ended.
    pub fn stop_reason(&self) -> &StopReason {
        &self.stop_reason
    }

    /// The tokens that it cost.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The JSON of each content block.
    pub fn content(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().map(|block| block.json.as_str())
    }

    pub(super) fn new(
        message: WireMessage,
        content: impl Iterator<Item = String>,
    ) -> Result<Self, ApiError> {
        let blocks: Vec<_> =
            content.map(Block::parse).collect::<Result<_, _>>().map_err(ApiError::malformed)?;
        let mut ids = HashSet::new();
        if let Some(call) = blocks.iter().filter_map(Block::call).find(|call| !ids.insert(&call.id))
        {
            return Err(ApiError::malformed(format_args!("two calls have the id {}", call.id)));
        }
        let usage = message.usage.unwrap_or_default();
        Ok(Self {
            id: message.id,
            blocks,
            stop_reason: StopReason::named(message.stop_reason.as_deref().unwrap_or("null")),
            stop_details: message.stop_details,
            container: message.container.map(|container| container.id),
            usage: usage.total(),
            fell_back: usage.fell_back(),
        })
    }
}

/// A whole message, or the part of one that a `message_delta` brings.
#[derive(Deserialize)]
pub(super) struct WireMessage {
    id: Option<String>,
    pub content: Option<Vec<Box<RawValue>>>,
    pub stop_reason: Option<String>,
    stop_details: Option<Value>,
    container: Option<WireContainer>,
    pub usage: Option<WireUsage>,
}

#[derive(Deserialize)]
struct WireContainer {
    id: String,
}

impl WireMessage {
    /// A null erases nothing.
    pub fn update(&mut self, delta: Self, usage: Option<WireUsage>) {
        self.stop_reason = delta.stop_reason.or(self.stop_reason.take());
        self.stop_details = delta.stop_details.or(self.stop_details.take());
        self.container = delta.container.or(self.container.take());
        self.usage.get_or_insert_default().update(usage.unwrap_or_default());
    }
}

/// Why a reply ended. It displays and serialises as the API's own word.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// The model has finished.
    EndTurn,
    /// The model or its script waits for tools.
    ToolUse,
    /// The server paused its own tool loop.
    PauseTurn,
    /// The server paused after compacting the history.
    Compaction,
    /// The reply reached `max_tokens`.
    MaxTokens,
    /// The reply reached a stop sequence.
    StopSequence,
    /// The model declined.
    Refusal,
    /// The model's context window is full.
    ContextWindowExceeded,
    /// Any other reason, or `"null"` when the reply gave none.
    Other(String),
}

static KNOWN_REASONS: [(&str, StopReason); 8] = [
    ("end_turn", StopReason::EndTurn),
    ("tool_use", StopReason::ToolUse),
    ("pause_turn", StopReason::PauseTurn),
    ("compaction", StopReason::Compaction),
    ("max_tokens", StopReason::MaxTokens),
    ("stop_sequence", StopReason::StopSequence),
    ("refusal", StopReason::Refusal),
    ("model_context_window_exceeded", StopReason::ContextWindowExceeded),
];

impl StopReason {
    fn named(name: &str) -> Self {
        let known = KNOWN_REASONS.iter().find(|(word, _)| *word == name);
        known.map_or_else(|| Self::Other(name.to_owned()), |(_, reason)| reason.clone())
    }

    /// The API's word, such as `"end_turn"`.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Other(word) => word,
            _ => {
                KNOWN_REASONS.iter().find(|(_, reason)| reason == self).map_or("", |(word, _)| word)
            }
        }
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for StopReason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
