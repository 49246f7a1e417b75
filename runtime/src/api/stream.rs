//! Assembles a streamed reply into the blocks that a plain reply would have held.

use std::num::NonZeroUsize;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use sse_core::{SseDecoder, SseEvent};

use super::json::{self, Object};
use super::reply::{MAX_REPLY_BYTES, WireMessage};
use super::usage::WireUsage;
use super::{ApiError, Block, BlockKind, Reply};

/// A piece of a reply that a person may want to read as it arrives.
pub(crate) enum Delta {
    Text(String),
    Thinking(String),
    /// Any other block, once it is whole.
    Block(Block),
}

impl Delta {
    /// The delta for a block that came in one piece.
    pub(super) fn whole(block: Block) -> Option<Self> {
        match block.kind {
            BlockKind::Text(text) => (!text.is_empty()).then_some(Self::Text(text)),
            BlockKind::Thinking(text) => (!text.is_empty()).then_some(Self::Thinking(text)),
            _ => Some(Self::Block(block)),
        }
    }
}

/// The only key of a call's input when what was streamed is not JSON.
pub(crate) const INVALID_JSON: &str = "INVALID_JSON";

type OnDelta<'a, 'f> = Option<&'a mut (dyn FnMut(Delta) + 'f)>;

pub(super) struct Assembler {
    decoder: SseDecoder,
    message: Option<WireMessage>,
    blocks: Vec<OpenBlock>,
    /// What is kept, which is far less than what is received.
    kept_bytes: usize,
    stopped: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    index: Option<usize>,
    #[serde(borrow)]
    delta: Option<BlockDelta<'a>>,
    message: Option<Box<WireMessage>>,
    content_block: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct BlockDelta<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    thinking: Option<&'a RawValue>,
    partial_json: Option<&'a RawValue>,
    citation: Option<&'a RawValue>,
    signature: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    encrypted_content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct MessageDelta {
    delta: WireMessage,
    usage: Option<WireUsage>,
}

impl Assembler {
    pub fn new() -> Self {
        const LIMIT: NonZeroUsize = NonZeroUsize::new(MAX_REPLY_BYTES).unwrap();
        Self {
            decoder: SseDecoder::with_limit(LIMIT),
            message: None,
            blocks: Vec::new(),
            kept_bytes: 0,
            stopped: false,
        }
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped
    }

    pub fn push(&mut self, mut chunk: Bytes, mut on_delta: OnDelta) -> Result<(), ApiError> {
        while !self.stopped
            && let Some(event) = self.decoder.next(&mut chunk)
        {
            if let SseEvent::Message(event) = event.map_err(|_| ApiError::reply_too_large())? {
                if event.event == "error" {
                    return Err(ApiError::from_stream(&event.data));
                }
                self.apply(&event.data, on_delta.as_deref_mut())?;
            }
            if self.kept_bytes > MAX_REPLY_BYTES {
                return Err(ApiError::reply_too_large());
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Reply, ApiError> {
        let (true, Some(message)) = (self.stopped, self.message) else {
            return Err(ApiError::connection("the stream ended before the reply did"));
        };
        let calls_will_run = message.stop_reason.as_deref() == Some("tool_use");
        let blocks: Result<Vec<_>, _> =
            self.blocks.into_iter().map(|block| block.close(calls_will_run)).collect();
        Reply::new(message, blocks.map_err(ApiError::malformed)?.into_iter())
    }

    fn apply(&mut self, data: &str, on_delta: OnDelta) -> Result<(), ApiError> {
        let event = match Event::parse(data) {
            Ok(event) => event,
            Err(error) => return unreadable(data, error),
        };
        let out_of_order =
            || ApiError::malformed(format_args!("a `{}` event is out of order", event.kind));
        match event.kind {
            "content_block_delta" => {
                let block = event.index.and_then(|index| self.blocks.get_mut(index));
                let (block, delta) = block.zip(event.delta).ok_or_else(out_of_order)?;
                self.kept_bytes += block.extend(&delta);
                if let Some(on_delta) = on_delta {
                    delta.announce(on_delta);
                }
            }
            "content_block_start" => {
                let block = event.content_block.filter(|_| event.index == Some(self.blocks.len()));
                let block = block.ok_or_else(out_of_order)?;
                if let (Some(on_delta), Ok(start)) =
                    (on_delta, serde_json::from_str::<BlockDelta>(block.get()))
                {
                    start.announce(on_delta);
                }
                self.open(block);
            }
            "content_block_stop" => {
                let block = event.index.and_then(|index| self.blocks.get_mut(index));
                if let Some((on_delta, block)) = on_delta.zip(block)
                    && !std::mem::replace(&mut block.stopped, true)
                    && block.text.is_empty()
                    && let Ok(block) = block.clone().close(false).and_then(Block::parse)
                    && !matches!(block.kind, BlockKind::Text(_) | BlockKind::Thinking(_))
                {
                    on_delta(Delta::Block(block));
                }
            }
            "message_start" => {
                let mut message =
                    event.message.filter(|_| self.message.is_none()).ok_or_else(out_of_order)?;
                // A later pause of a script arrives whole, here.
                let mut on_delta = on_delta;
                for block in message.content.take().unwrap_or_default() {
                    self.open(&block);
                    if let Some(on_delta) = &mut on_delta {
                        Block::parse(block.get().to_owned())
                            .ok()
                            .and_then(Delta::whole)
                            .map(on_delta);
                    }
                }
                self.message = Some(*message);
            }
            "message_delta" => {
                let MessageDelta { delta, usage } =
                    serde_json::from_str(data).map_err(ApiError::malformed)?;
                self.message.as_mut().ok_or_else(out_of_order)?.update(delta, usage);
            }
            "message_stop" => self.stopped = true,
            "error" => return Err(ApiError::from_stream(data)),
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, block: &RawValue) {
        self.kept_bytes += block.get().len() + size_of::<OpenBlock>();
        self.blocks.push(OpenBlock { start: block.get().to_owned(), ..OpenBlock::default() });
    }
}

/// An event of a type that we do not know may have any shape, and is passed over.
fn unreadable(data: &str, error: serde_json::Error) -> Result<(), ApiError> {
    #[derive(Deserialize)]
    struct Type<'a> {
        r#type: &'a str,
    }
    match serde_json::from_str(data) {
        Ok(Type {
            r#type:
                "message_start"
                | "message_delta"
                | "content_block_start"
                | "content_block_delta"
                | "error",
        })
        | Err(_) => Err(ApiError::malformed(error)),
        Ok(_) => Ok(()),
    }
}

impl<'a> Event<'a> {
    fn parse(data: &'a str) -> serde_json::Result<Self> {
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
    fn announce(&self, on_delta: &mut dyn FnMut(Delta)) {
        let readable =
            |raw: Option<&RawValue>| json::text(raw?.get()).filter(|text| !text.is_empty());
        if let Some(delta) = readable(self.text)
            .map(Delta::Text)
            .or_else(|| readable(self.thinking).map(Delta::Thinking))
        {
            on_delta(delta);
        }
    }
}

/// Fragments stay escaped until the block closes, so a delta costs one copy.
#[derive(Clone, Default)]
struct OpenBlock {
    start: String,
    text: String,
    thinking: String,
    input: String,
    citations: Vec<String>,
    replaced: Vec<(&'static str, String)>,
    stopped: bool,
}

impl OpenBlock {
    /// Returns the number of bytes added.
    fn extend(&mut self, delta: &BlockDelta) -> usize {
        let mut added = 0;
        for (buffer, fragment) in [
            (&mut self.text, delta.text),
            (&mut self.thinking, delta.thinking),
            (&mut self.input, delta.partial_json),
        ] {
            if let Some(fragment) = fragment.and_then(json::escaped) {
                buffer.push_str(fragment);
                added += fragment.len();
            }
        }
        for (name, value) in [
            ("signature", delta.signature),
            ("content", delta.content),
            ("encrypted_content", delta.encrypted_content),
        ] {
            if let Some(value) = value {
                self.replaced.retain(|&(earlier, _)| earlier != name);
                self.replaced.push((name, value.get().to_owned()));
                added += value.get().len();
            }
        }
        if let Some(citation) = delta.citation {
            self.citations.push(citation.get().to_owned());
            added += citation.get().len();
        }
        added
    }

    fn close(self, calls_will_run: bool) -> serde_json::Result<String> {
        let Self { start, text, thinking, input, citations, replaced, .. } = self;
        if text.is_empty()
            && thinking.is_empty()
            && input.is_empty()
            && citations.is_empty()
            && replaced.is_empty()
        {
            return Ok(start);
        }
        let mut block: Object = serde_json::from_str(&start)?;
        for (name, tail) in [("text", text), ("thinking", thinking)] {
            if !tail.is_empty() {
                let head = block.get(name).and_then(|json| json.strip_suffix('"')).unwrap_or("\"");
                block.set(name, format!("{head}{tail}\""));
            }
        }
        if let Some(input) =
            json::text(&format!("\"{input}\"")).filter(|input| !input.trim().is_empty())
        {
            match serde_json::from_str::<IgnoredAny>(&input) {
                Ok(_) => block.set("input", input),
                // Never the starting `{}`: a tool with only optional arguments would run on it.
                Err(_) if calls_will_run => {
                    block.set("input", serde_json::json!({ INVALID_JSON: input }).to_string())
                }
                Err(_) => {}
            }
        }
        if !citations.is_empty() {
            let earlier: Option<Vec<&RawValue>> =
                serde_json::from_str(block.get("citations").unwrap_or("null"))?;
            let all: Vec<_> = earlier
                .into_iter()
                .flatten()
                .map(RawValue::get)
                .chain(citations.iter().map(String::as_str))
                .collect();
            block.set("citations", format!("[{}]", all.join(",")));
        }
        for (name, value) in replaced {
            block.set(name, value);
        }
        Ok(block.to_string())
    }
}
