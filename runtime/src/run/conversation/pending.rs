//! The calls of the latest reply, and how far each has come.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::api::{Block, json};
use crate::run::{Call, CallResult};
use crate::tool::{Content, Output};

/// Every change is a [`Mark`], so a checkpoint can store just the new ones.
#[derive(Clone, Default)]
pub(super) struct Pending {
    pub calls: Vec<PendingCall>,
    pub marks: Vec<Mark>,
    pub unanswered: usize,
    pub result_bytes: usize,
}

#[derive(Clone)]
pub(crate) struct PendingCall {
    pub call: Call,
    /// The hooks have made their edits, and a person is shown the outcome.
    pub shown: bool,
    pub approved: bool,
    pub edited: bool,
    pub started: bool,
    pub(super) result: Option<Bytes>,
}

/// `call` is the position among the reply's calls.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "mark", rename_all = "snake_case")]
pub(crate) enum Mark {
    /// It waits for approval, with the arguments that the hooks left.
    Suspended {
        call: usize,
        arguments: String,
    },
    Approved {
        call: usize,
        arguments: Option<String>,
    },
    Started {
        call: usize,
    },
    /// It was about to start, and did not.
    Withdrawn {
        call: usize,
    },
    Answered {
        call: usize,
        #[serde(with = "super::record::json_text")]
        result: Bytes,
    },
}

impl Pending {
    pub fn of(blocks: &[Block]) -> Self {
        let pending = |call| PendingCall {
            call: Call::from(call),
            shown: false,
            approved: false,
            edited: false,
            started: false,
            result: None,
        };
        let calls: Vec<_> = blocks.iter().filter_map(Block::call).map(pending).collect();
        Self { unanswered: calls.len(), calls, ..Self::default() }
    }

    pub fn open(&self) -> impl Iterator<Item = (usize, &PendingCall)> {
        self.calls.iter().enumerate().filter(|(_, pending)| pending.result.is_none())
    }

    /// Changes nothing, and returns false, unless the mark is for an unanswered call.
    pub fn apply(&mut self, mark: Mark) -> bool {
        let (Mark::Suspended { call, .. }
        | Mark::Approved { call, .. }
        | Mark::Started { call }
        | Mark::Withdrawn { call }
        | Mark::Answered { call, .. }) = mark;
        let Some(pending) = self.calls.get_mut(call).filter(|pending| pending.result.is_none())
        else {
            return false;
        };
        match &mark {
            Mark::Suspended { arguments, .. } => {
                pending.shown = true;
                pending.call.arguments = Arc::from(arguments.as_str());
            }
            Mark::Approved { arguments, .. } => {
                pending.approved = true;
                if let Some(arguments) = arguments {
                    pending.call.arguments = Arc::from(arguments.as_str());
                    pending.edited = true;
                }
            }
            Mark::Started { .. } => pending.started = true,
            Mark::Withdrawn { .. } => pending.started = false,
            Mark::Answered { result, .. } => {
                pending.result = Some(result.clone());
                self.unanswered -= 1;
                self.result_bytes += result.len();
            }
        }
        self.marks.push(mark);
        true
    }
}

/// The `tool_result` block for a call.
pub(super) fn result_block(call: &Call, result: &CallResult) -> Bytes {
    let mut block = Vec::with_capacity(256);
    block.extend_from_slice(br#"{"type":"tool_result","#);
    json::push_field(&mut block, "tool_use_id", call.id());
    if result.is_err() {
        block.extend_from_slice(br#""is_error":true,"#);
    }
    block.extend_from_slice(br#""content":"#);
    // Scripts parse what they get, so only the model is given words for nothing.
    let nothing = if call.is_direct() { "(no output)" } else { "" };
    match result {
        Err(failure) => json::push(&mut block, &format!("Error: {}", failure.message())),
        Ok(Output::Text(text)) if call.is_direct() && text.trim().is_empty() => {
            json::push(&mut block, nothing)
        }
        // Results are most of a history, and this escapes them several times faster than serde.
        Ok(Output::Text(text)) => json_escape_simd::escape_into(text, &mut block),
        Ok(Output::Blocks(parts)) => {
            let is_blank =
                |part: &&Content| matches!(part, Content::Text(text) if text.trim().is_empty());
            match parts.iter().filter(|part| !is_blank(part)).collect::<Vec<_>>() {
                parts if parts.is_empty() => json::push(&mut block, nothing),
                parts => json::push(&mut block, &parts),
            }
        }
    }
    block.push(b'}');
    block.into_boxed_slice().into()
}
