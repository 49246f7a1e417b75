//! Turns what happens into events, totals and logs.

use std::time::Duration;

use serde::Deserialize;

use super::dispatch::{Finished, result_bytes};
use super::{Call, Event, Summary};
use crate::api::{ApiError, Block, BlockKind, Delta, Progress, Reply};

pub(crate) type Listener<'a> = Box<dyn FnMut(&Event) + Send + 'a>;

#[derive(Default)]
pub(crate) struct Observer<'a> {
    pub listeners: Vec<Listener<'a>>,
    pub summary: Summary,
    reply_has_begun: bool,
}

/// The input of a script, hosted or local.
#[derive(Deserialize)]
pub(super) struct ScriptInput {
    pub code: String,
}

impl Observer<'_> {
    /// The event is not even made when nobody listens.
    pub fn emit(&mut self, event: impl FnOnce() -> Event) {
        if !self.listeners.is_empty() {
            let event = event();
            self.listeners.iter_mut().for_each(|listener| listener(&event));
        }
    }

    pub fn replied(&mut self, reply: &Reply) {
        let is_paused =
            reply.blocks.iter().filter_map(Block::call).any(|call| call.script_id.is_some());
        let is_from_model = |block: &Block| match &block.kind {
            BlockKind::Call(call) | BlockKind::ServerCall(call) => call.script_id.is_none(),
            BlockKind::ServerResult { .. } => false,
            _ => true,
        };
        self.summary.pauses += u64::from(is_paused);
        self.summary.turns += u64::from(!is_paused || reply.blocks.iter().any(is_from_model));
        self.summary.usage += reply.usage;
        for result in reply.blocks.iter().filter_map(Block::script_result) {
            self.summary.context_bytes += (result.stdout.len() + result.stderr.len()) as u64;
        }
        self.emit(|| Event::Reply { stop_reason: reply.stop_reason.clone(), usage: reply.usage });
    }

    pub fn call_finished(&mut self, finished: &Finished) {
        let Finished { call, result, elapsed, .. } = finished;
        if elapsed.is_none() {
            self.emit(|| Event::CallStarted { call: call.clone() });
        }
        let (bytes, elapsed) = (result_bytes(result), elapsed.unwrap_or_default());
        self.summary.calls += 1;
        self.summary.tool_bytes += bytes as u64;
        self.summary.context_bytes += if call.is_direct() { bytes as u64 } else { 0 };
        tracing::debug!(
            tool = call.name(),
            id = call.id(),
            bytes,
            ?elapsed,
            failed = result.is_err(),
            "call finished"
        );
        let error = || result.as_ref().err().map(|failure| failure.message().to_owned());
        self.emit(|| Event::CallFinished { call: call.clone(), bytes, elapsed, error: error() });
    }
}

impl Progress for Observer<'_> {
    fn wants_deltas(&self) -> bool {
        !self.listeners.is_empty()
    }

    fn sending(&mut self, bytes: usize) {
        self.summary.requests += 1;
        self.reply_has_begun = false;
        self.emit(|| Event::Request { bytes });
    }

    fn delta(&mut self, delta: Delta) {
        let event = match delta {
            Delta::Text(text) => Some(Event::Text { text }),
            Delta::Thinking(text) => Some(Event::Thinking { text }),
            Delta::Block(block) => block_event(&block),
        };
        if let Some(event) = event {
            self.reply_has_begun = true;
            self.emit(|| event);
        }
    }

    fn retrying(&mut self, error: &ApiError, delay: Duration) {
        tracing::warn!(%error, ?delay, "sending the request again");
        let discard = self.reply_has_begun;
        self.emit(|| Event::Retry { error: error.to_string(), delay, discard });
    }
}

fn block_event(block: &Block) -> Option<Event> {
    match &block.kind {
        BlockKind::ServerCall(call) => Some(match serde_json::from_str(&call.input) {
            Ok(ScriptInput { code }) if &*call.name == "code_execution" => {
                Event::ScriptStarted { id: call.id.to_string(), code }
            }
            _ => Event::ServerCall { call: Call::from(call) },
        }),
        BlockKind::ServerResult { call_id } => {
            block.script_result().map(|result| Event::ScriptFinished {
                id: call_id.clone(),
                stdout: result.stdout,
                return_code: result.return_code.unwrap_or(1),
                stderr: result.error_code.unwrap_or(result.stderr),
            })
        }
        _ => None,
    }
}
