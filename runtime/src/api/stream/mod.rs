//! Assembles a streamed reply into the blocks that a plain reply would have held.

mod event;
mod open_block;

use std::num::NonZeroUsize;

use bytes::Bytes;
use serde_json::value::RawValue;
use sse_core::{SseDecoder, SseEvent};

use self::event::{BlockDelta, Event, MessageDelta, unreadable};
pub(crate) use self::open_block::INVALID_JSON;
use self::open_block::OpenBlock;
use super::reply::{MAX_REPLY_BYTES, WireMessage};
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

type OnDelta<'a, 'f> = Option<&'a mut (dyn FnMut(Delta) + 'f)>;

pub(super) struct Assembler {
    decoder: SseDecoder,
    message: Option<WireMessage>,
    blocks: Vec<OpenBlock>,
    /// What is kept, which is far less than what is received.
    kept_bytes: usize,
    stopped: bool,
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
                    && !block.has_text()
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
        self.blocks.push(OpenBlock::new(block));
    }
}
