//! Message threads: the server keeps the history, and a request carries only what is new.

use serde::{Deserialize, Serialize};

use super::ApiError;

pub(crate) const THREADS_BETA: &str = "message-threads-2026-08-12";

/// What the server holds of a conversation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Thread {
    /// The reply to continue from, and how many messages lead up to and include it.
    head: Option<(String, usize)>,
    /// The thread was lost, and no continuation has succeeded since.
    was_lost: bool,
    given_up: bool,
}

/// The `thread` field of a request.
#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum ThreadUse {
    Create,
    Continue {
        previous_message_id: String,
        #[serde(skip)]
        held_messages: usize,
    },
}

impl Thread {
    pub fn next_use(&self) -> Option<ThreadUse> {
        (!self.given_up).then(|| match self.head.clone() {
            Some((previous_message_id, held_messages)) => {
                ThreadUse::Continue { previous_message_id, held_messages }
            }
            None => ThreadUse::Create,
        })
    }

    pub fn advance(&mut self, used: &ThreadUse, reply_id: String, messages: usize) {
        self.was_lost &= matches!(used, ThreadUse::Create);
        self.head = Some((reply_id, messages));
    }

    /// A thread lapses while the user is away, which says nothing against the server.
    pub fn excuse_loss(&mut self) {
        self.was_lost = false;
    }

    /// The server's history is no longer ours.
    pub fn restart(&mut self) {
        self.head = None;
    }

    /// Adjusts to a thread error, and says whether to send again. Each recovery leads to a request
    /// that cannot be recovered the same way, so this cannot loop.
    pub fn recover(&mut self, used: &ThreadUse, error: &ApiError) -> bool {
        match (error.code(), used) {
            (Some("thread_unsupported_request"), _) => self.given_up = true,
            (Some("thread_not_found"), ThreadUse::Continue { .. }) => {
                self.given_up = self.was_lost;
                self.was_lost = true;
            }
            (
                Some(
                    "thread_already_continued"
                    | "thread_continue_in_flight"
                    | "thread_fingerprint_mismatch",
                ),
                ThreadUse::Continue { .. },
            ) => {}
            _ => return false,
        }
        self.restart();
        true
    }
}
