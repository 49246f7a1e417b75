//! The JSON of one event.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::protocol::json::StreamedText;
use crate::protocol::messages::reply::WireMessage;
use crate::protocol::messages::usage::WireUsage;
use crate::protocol::{ApiError, Delta};

#[derive(Deserialize)]
pub(super) struct Event<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub index: Option<usize>,
    #[serde(borrow)]
    pub delta: Option<BlockDelta<'a>>,
    pub message: Option<Box<WireMessage>>,
    pub content_block: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
pub(super) struct BlockDelta<'a> {
    #[serde(borrow)]
    pub text: Option<&'a RawValue>,
    pub thinking: Option<&'a RawValue>,
    pub partial_json: Option<&'a RawValue>,
    pub citation: Option<&'a RawValue>,
    pub signature: Option<&'a RawValue>,
    pub content: Option<&'a RawValue>,
    pub encrypted_content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(super) struct MessageDelta {
    pub delta: WireMessage,
    pub usage: Option<WireUsage>,
}

impl<'a> Event<'a> {
    pub fn parse(data: &'a str) -> serde_json::Result<Self> {
        Self::text_delta(data).map_or_else(|| serde_json::from_str(data), Ok)
    }

    /// Nearly every event of a long reply has this one form, in which only the string needs a parser.
    fn text_delta(data: &'a str) -> Option<Self> {
        let rest = data.strip_prefix(r#"{"type":"content_block_delta","index":"#)?;
        let (index, rest) = rest.split_at(rest.bytes().position(|byte| !byte.is_ascii_digit())?);
        let rest = rest.strip_prefix(r#","delta":{"type":"text_delta","text":"#)?;
        let text = rest.trim_ascii_end().strip_suffix('}')?.trim_ascii_end().strip_suffix('}')?;
        Some(Self {
            kind: "content_block_delta",
            index: Some(index.parse().ok()?),
            delta: Some(BlockDelta {
                text: Some(serde_json::from_str(text).ok()?),
                ..BlockDelta::default()
            }),
            message: None,
            content_block: None,
        })
    }
}

impl BlockDelta<'_> {
    pub fn announce(&self, announced: &mut StreamedText, on_delta: &mut dyn FnMut(Delta)) {
        let mut readable = |raw| announced.text_of(raw).filter(|text| !text.is_empty());
        if let Some(text) = readable(self.text) {
            on_delta(Delta::Text(text));
        } else if let Some(text) = readable(self.thinking) {
            on_delta(Delta::Thinking(text));
        }
    }
}

/// An event of a type that we do not know may have any shape, and is passed over. So is a keep-alive.
pub(super) fn unreadable(
    data: &str,
    has_begun: bool,
    error: serde_json::Error,
) -> Result<(), ApiError> {
    const KNOWN: [&str; 5] =
        ["message_start", "message_delta", "content_block_start", "content_block_delta", "error"];
    if let Some(error) = ApiError::from_event(data.as_bytes()) {
        return Err(error);
    }
    let is_harmless = match serde_json::from_str::<Value>(data) {
        Ok(event) => match event["type"].as_str() {
            Some(kind) => !KNOWN.contains(&kind),
            None => event == json!({}),
        },
        Err(_) => matches!(data.trim(), "" | "ping" | "[DONE]"),
    };
    match (is_harmless, has_begun) {
        (true, _) => Ok(()),
        // The server speaks this API, so the stream was damaged on its way.
        (false, true) => Err(ApiError::connection(format_args!("an event is unreadable: {error}"))),
        (false, false) => Err(ApiError::malformed(error)),
    }
}
