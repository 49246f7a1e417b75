//! The ways out for a conversation that cannot go on as it is.

use std::mem;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::history::Message;
use super::prompt::serialise;
use super::{Conversation, Next, Phase, ServerCall};
use crate::run::call::told;

/// A text result of this size is not why a request was refused.
const HARMLESS_BYTES: usize = 4096;

impl Conversation {
    /// Gives up the question in hand, so that a new one can be asked. Pending calls and a paused
    /// script are closed with errors that the model will see; finished results stay. A question
    /// that has had no reply is removed.
    pub fn abandon(&mut self) {
        self.withdraw_unanswered_question();
        let open: Vec<_> =
            self.pending.open().map(|(index, pending)| (index, pending.started)).collect();
        for (index, started) in open {
            let failure = if started {
                told::interrupted()
            } else {
                told::not_run("the request was given up.")
            };
            self.record(index, &Err(failure));
        }
        if self.has_open_server_call() {
            let results = mem::take(&mut self.state.open).into_iter().rev().map(ServerCall::failed);
            self.history.push("assistant", results);
            // The model never saw the script's calls, and "unavailable" reads as "never ran".
            self.note("That was interrupted. Calls that a script had made may have taken effect: check before you repeat them.");
            // The container still holds the paused script.
            self.state.container = None;
            self.state.thread.restart();
        }
        if self.next() != Next::Question {
            self.state.phase = Phase::Idle;
        }
    }

    /// Takes back what came after the model's last reply, for when the API refuses it for good: a
    /// damaged image, say, or a result too long for the context window.
    ///
    /// Questions are removed. Results other than short texts are replaced by errors that say so,
    /// and their calls do not run again. Afterwards [`next`](Self::next) says whether to resume or ask.
    pub fn retract(&mut self) {
        if self.next() == Next::Calls {
            return;
        }
        let (mut kept, mut results) = (self.history.messages(), Vec::new());
        while let Some(text) =
            kept.checked_sub(1).and_then(|last| self.history.messages_from(last).next())
            && let Ok(message) = serde_json::from_str::<Message>(&text)
            && message.role == "user"
        {
            kept -= 1;
            results.extend(message.content.iter().filter_map(|block| harmless_result(block)));
        }
        if kept == self.history.messages() {
            return;
        }
        self.take_back_to(kept);
        self.state.phase = if results.is_empty() { Phase::Idle } else { Phase::Working };
        if !results.is_empty() {
            self.history.push("user", results);
        }
    }

    /// Left in, it would be acted on after it was given up, or twice if it is asked again.
    pub(super) fn withdraw_unanswered_question(&mut self) {
        if self.is_freshly_asked() {
            self.take_back_to(self.history.messages().saturating_sub(1));
        }
    }

    fn take_back_to(&mut self, messages: usize) {
        self.history.truncate(messages);
        self.state.retractions = self.state.retractions.saturating_add(1);
    }
}

/// `None` for a block that is not a result.
fn harmless_result(block: &RawValue) -> Option<Bytes> {
    #[derive(Deserialize)]
    struct ToolResult<'a> {
        tool_use_id: String,
        #[serde(borrow)]
        content: &'a RawValue,
    }
    let ToolResult { tool_use_id, content } = serde_json::from_str(block.get()).ok()?;
    if content.get().starts_with('"') && content.get().len() <= HARMLESS_BYTES {
        return Some(block.get().to_owned().into());
    }
    let why = "Error: The call ran, but its result was dropped, as it was too large or damaged.";
    Some(serialise(
        &json!({ "type": "tool_result", "tool_use_id": tool_use_id, "is_error": true, "content": why }),
    ))
}

impl ServerCall {
    /// The block with which the server itself reports that a call came to nothing.
    fn failed(self) -> Bytes {
        let family = if self.name.starts_with("tool_search") { "tool_search" } else { &self.name };
        serialise(&if self.id.starts_with("mcptoolu_") {
            json!({ "type": "mcp_tool_result", "tool_use_id": self.id, "is_error": true, "content": "unavailable" })
        } else {
            json!({
                "type": format!("{family}_tool_result"),
                "tool_use_id": self.id,
                "content": { "type": format!("{family}_tool_result_error"), "error_code": "unavailable" },
            })
        })
    }
}
