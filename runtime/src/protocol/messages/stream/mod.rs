//! Assembles a streamed reply into the blocks that a plain reply would have held.

mod event;
mod open_block;

use serde_json::value::RawValue;

use self::event::{BlockDelta, Event, MessageDelta, unreadable};
use self::open_block::OpenBlock;
use super::block;
use super::reply::WireMessage;
use crate::protocol::json::StreamedText;
use crate::protocol::{ApiError, Assembler, Delta, OnDelta, Reply};

#[derive(Default)]
pub(super) struct Draft {
    message: Option<WireMessage>,
    blocks: Vec<OpenBlock>,
    announced: StreamedText,
    /// What is kept, which is far less than what is received.
    kept_bytes: usize,
    stopped: bool,
}

impl Assembler for Draft {
    fn apply(&mut self, data: &str, on_delta: OnDelta) -> Result<(), ApiError> {
        let event = match Event::parse(data) {
            Ok(event) => event,
            Err(error) => {
                // Some gateways end a stream as OpenAI's do.
                let has_reason = self.message.as_ref().is_some_and(|it| it.stop_reason.is_some());
                self.stopped = has_reason && data == "[DONE]";
                return unreadable(data, self.message.is_some(), error);
            }
        };
        // A gateway that fails over in mid-reply splices two streams, so another try may do better.
        let out_of_order =
            || ApiError::connection(format_args!("a `{}` event is out of order", event.kind));
        match event.kind {
            "content_block_delta" => {
                let block = event.index.and_then(|index| self.blocks.get_mut(index));
                let (block, delta) = block.zip(event.delta).ok_or_else(out_of_order)?;
                if delta.partial_json.is_some_and(|input| !block.can_take(input)) {
                    return Err(out_of_order());
                }
                self.kept_bytes += block.extend(&delta);
                if let Some(on_delta) = on_delta {
                    delta.announce(&mut self.announced, on_delta);
                }
            }
            "content_block_start" => {
                let block = event.content_block.filter(|_| event.index == Some(self.blocks.len()));
                let block = block.ok_or_else(out_of_order)?;
                if let (Some(on_delta), Ok(start)) =
                    (on_delta, serde_json::from_str::<BlockDelta>(block.get()))
                {
                    start.announce(&mut self.announced, on_delta);
                }
                self.open(block, false);
            }
            "content_block_stop" => {
                if let Some(block) = event.index.and_then(|index| self.blocks.get_mut(index)) {
                    stop(block, on_delta);
                }
            }
            "message_start" => match (event.message, &self.message) {
                (Some(message), None) => self.start(*message, on_delta),
                (Some(message), Some(first)) if message.id == first.id => {}
                _ => return Err(out_of_order()),
            },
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

    fn kept_bytes(&self) -> usize {
        self.kept_bytes
    }

    fn has_stopped(&self) -> bool {
        self.stopped
    }

    fn finish(self: Box<Self>) -> Result<Reply, ApiError> {
        let (true, Some(message)) = (self.stopped, self.message) else {
            return Err(ApiError::connection("the stream ended before the reply did"));
        };
        let calls_will_run = message.stop_reason.as_deref() == Some("tool_use");
        if calls_will_run && self.blocks.iter().any(OpenBlock::lacks_input) {
            return Err(ApiError::connection("the stream ended before a call's arguments"));
        }
        let is_whole = self.blocks.iter().all(OpenBlock::is_whole);
        let blocks: Result<Vec<_>, _> =
            self.blocks.into_iter().map(|block| block.close(calls_will_run)).collect();
        message.into_reply(blocks.map_err(ApiError::malformed)?, is_whole)
    }
}

impl Draft {
    /// A later pause of a script arrives whole, here.
    fn start(&mut self, mut message: WireMessage, mut on_delta: OnDelta) {
        for json in message.content.take().unwrap_or_default() {
            let is_quiet = self.open(&json, true).has_no_more_to_announce();
            if let Some(on_delta) = &mut on_delta
                && !is_quiet
                && let Ok(block) = block::read(json.get().to_owned())
            {
                Delta::announce_whole(&block, on_delta);
            }
        }
        self.message = Some(message);
    }

    fn open(&mut self, json: &RawValue, is_whole: bool) -> &OpenBlock {
        self.kept_bytes += json.get().len() + size_of::<OpenBlock>();
        let mut block = OpenBlock::new(json);
        block.stopped = is_whole;
        self.blocks.push_mut(block)
    }
}

fn stop(block: &mut OpenBlock, on_delta: OnDelta) {
    let was_stopped = std::mem::replace(&mut block.stopped, true);
    if let Some(on_delta) = on_delta
        && !was_stopped
        && !block.has_no_more_to_announce()
        && let Ok(block) = block.clone().close(false).and_then(block::read)
    {
        Delta::announce_end(&block, on_delta);
    }
}
