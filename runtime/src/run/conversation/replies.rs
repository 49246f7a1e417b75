//! What a reply does to a conversation.

use std::collections::HashSet;
use std::fmt;

use bytes::Bytes;
use serde_json::Value;

use super::pending::Pending;
use super::{Conversation, Next, Phase, ServerCall, UsageError};
use crate::api::{Block, BlockKind, Reply, StopReason, ThreadUse};
use crate::run::Reason;

/// A reply ended before the model had finished. None of its calls ran.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CutOff {
    /// Why it ended.
    pub stop_reason: StopReason,
    /// The API's `stop_details`, such as a refusal's category.
    pub details: Option<Value>,
    /// The text so far.
    pub text: String,
}

impl Conversation {
    /// Takes the reply to the request that [`next`](Self::next) asked for. After
    /// [`Reason::CutOff`] the conversation is still valid, and asks for a request again.
    pub fn receive(&mut self, reply: Reply) -> Result<(), Reason> {
        self.receive_in(reply, None)
    }

    pub(in crate::run) fn receive_in(
        &mut self,
        reply: Reply,
        thread: Option<&ThreadUse>,
    ) -> Result<(), Reason> {
        if self.next() != Next::Request {
            return Err(UsageError::new(
                "the conversation expects no reply now: do what `next()` says",
            )
            .into());
        }
        let Reply { id, mut blocks, stop_reason, stop_details, container, fell_back, .. } = reply;
        // The reply that ends a script names no container, and that is no news.
        self.state.container = container.or(self.state.container.take());
        self.state.thread.restart();

        // What another model declined to finish is not carried on.
        if let Some(fallback) =
            blocks.iter().rposition(|block| matches!(block.kind, BlockKind::Fallback))
        {
            drop_unfinished(&mut blocks, fallback, true);
        }
        // The API refuses an empty text block, and blank ones in a message that has no other text.
        let is_blank = text_of(&blocks).trim().is_empty();
        blocks.retain(
            |block| !matches!(&block.kind, BlockKind::Text(text) if is_blank || text.is_empty()),
        );

        let has_calls = blocks.iter().any(|block| block.call().is_some());
        let ends_in_text =
            matches!(blocks.last(), None | Some(Block { kind: BlockKind::Text(_), .. }));
        self.state.phase = match (&stop_reason, has_calls) {
            (StopReason::EndTurn, false) => Phase::Answered(closing_text(&blocks)),
            (StopReason::StopSequence, false) if ends_in_text => {
                Phase::Answered(closing_text(&blocks))
            }
            (StopReason::ToolUse, true)
            | (StopReason::PauseTurn | StopReason::Compaction, false) => Phase::Working,
            _ => {
                let text = text_of(&blocks);
                self.keep_finished_work(blocks);
                return Err(Reason::CutOff(CutOff { stop_reason, details: stop_details, text }));
            }
        };
        self.pending = Pending::of(&blocks);
        // A message that says nothing would make every later request fail.
        if !blocks.iter().all(|block| matches!(block.kind, BlockKind::Thinking(_))) {
            self.append(blocks);
            if let Some((thread, id)) = thread.zip(id).filter(|_| !fell_back) {
                self.state.thread.advance(thread, id, self.history.messages());
            }
        }
        if self.next() == Next::Question {
            self.state.open.clear();
        }
        Ok(())
    }

    /// A cut-off reply is dropped, except for server work that is done: a script that has ended
    /// will not give its result twice.
    fn keep_finished_work(&mut self, mut blocks: Vec<Block>) {
        let Some(last) =
            blocks.iter().rposition(|block| matches!(block.kind, BlockKind::ServerResult { .. }))
        else {
            return;
        };
        blocks.truncate(last + 1);
        drop_unfinished(&mut blocks, last, false);
        self.append(blocks);
        self.state.phase = Phase::Working;
        // A request may not end with the assistant's words, unless a server call is still open.
        if !self.has_open_server_call() {
            self.note("Your reply was cut off here. Please go on.");
        }
    }

    fn append(&mut self, blocks: Vec<Block>) {
        for block in &blocks {
            match &block.kind {
                BlockKind::Thinking(_) => self.state.has_thinking = true,
                BlockKind::ServerCall(call) => {
                    self.state
                        .open
                        .push(ServerCall { id: call.id.to_string(), name: call.name.to_string() });
                }
                _ => {}
            }
        }
        let answered = answered_ids(&blocks);
        self.state.open.retain(|call| !answered.contains(&call.id));
        self.history.push("assistant", blocks.into_iter().map(|block| Bytes::from(block.json)));
    }
}

/// Removes, before `end`, the client calls and the server calls that have no result.
fn drop_unfinished(blocks: &mut Vec<Block>, end: usize, thinking_too: bool) {
    let answered = answered_ids(blocks);
    let unfinished = blocks.extract_if(..end, |block| match &block.kind {
        BlockKind::Call(_) => true,
        BlockKind::ServerCall(call) => !answered.contains(&*call.id),
        BlockKind::Thinking(_) => thinking_too,
        _ => false,
    });
    unfinished.for_each(drop);
}

fn answered_ids(blocks: &[Block]) -> HashSet<String> {
    let id = |block: &Block| {
        if let BlockKind::ServerResult { call_id } = &block.kind {
            Some(call_id.clone())
        } else {
            None
        }
    };
    blocks.iter().filter_map(id).collect()
}

fn text_of(blocks: &[Block]) -> String {
    blocks
        .iter()
        .filter_map(
            |block| if let BlockKind::Text(text) = &block.kind { Some(&**text) } else { None },
        )
        .collect()
}

/// The answer is what follows the last server tool, not the remarks on the way there.
fn closing_text(blocks: &[Block]) -> String {
    let mut stretches = blocks.rsplit(|block| matches!(block.kind, BlockKind::ServerResult { .. }));
    stretches.next().map(text_of).unwrap_or_default()
}

impl fmt::Display for CutOff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.stop_reason {
            StopReason::MaxTokens => {
                f.write_str("the reply was cut off at `max_tokens`: raise it and resume")?
            }
            StopReason::Refusal => f.write_str("the model declined to go on")?,
            StopReason::ContextWindowExceeded => {
                f.write_str("the model's context window is full: turn on `compaction`, or start a new conversation")?;
            }
            StopReason::ToolUse => {
                f.write_str("the reply stopped for `tool_use`, but holds no call")?
            }
            other => write!(
                f,
                "the reply ended unfinished, with the stop reason `{other}`; none of its calls ran"
            )?,
        }
        let explanation =
            self.details.as_ref().and_then(|details| details.get("explanation")?.as_str());
        explanation.map_or(Ok(()), |explanation| write!(f, " ({explanation})"))
    }
}
