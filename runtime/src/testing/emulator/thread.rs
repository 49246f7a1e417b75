//! Message threads: the server keeps the history, and each reply can be continued once.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::history::History;
use super::json::{items, text};
use crate::testing::rejection::{Rejection, require};

const BETA: &str = "message-threads-2026-08-12";
const LIFETIME: Duration = Duration::from_secs(300);
const FIXED_FIELDS: [&str; 7] = [
    "model",
    "tool_choice",
    "thinking",
    "mcp_servers",
    "context_management",
    "output_config",
    "cache_control",
];

/// The ways in which the API refuses a threaded request, for
/// [`Fault::thread`](super::Fault::thread).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadError {
    /// 404 `thread_not_found`.
    NotFound,
    /// 400 `thread_already_continued`.
    AlreadyContinued,
    /// 400 `thread_continue_in_flight`.
    ContinueInFlight,
    /// 400 `thread_fingerprint_mismatch`.
    FingerprintMismatch,
    /// 400 `thread_unsupported_request`.
    UnsupportedRequest,
}

impl ThreadError {
    pub(super) fn rejection(self) -> Rejection {
        let (status, code, message) = match self {
            Self::NotFound => (404, "thread_not_found", "No thread ends in that message."),
            Self::AlreadyContinued => {
                (400, "thread_already_continued", "That message has been continued already.")
            }
            Self::ContinueInFlight => {
                (400, "thread_continue_in_flight", "Another request is continuing that message.")
            }
            Self::FingerprintMismatch => {
                (400, "thread_fingerprint_mismatch", "A field fixed for the thread changed.")
            }
            Self::UnsupportedRequest => {
                (400, "thread_unsupported_request", "This request cannot use a thread.")
            }
        };
        Rejection { code: Some(code.to_owned()), ..Rejection::new(status, message) }
    }
}

/// The `thread` field of a request.
pub(super) struct Threading {
    pub previous: Option<String>,
    fingerprint: Value,
}

impl Threading {
    pub fn of(request: &Value, betas: &BTreeSet<&str>) -> Result<Option<Self>, Rejection> {
        let thread = &request["thread"];
        if thread.is_null() {
            return Ok(None);
        }
        require!(betas.contains(BETA), "thread: Extra inputs are not permitted");
        let previous =
            (thread["type"] == "continue").then(|| text(&thread["previous_message_id"]).to_owned());
        if let Some(previous) = &previous {
            require!(!previous.is_empty(), "thread.continue.previous_message_id: Field required");
            for field in ["system", "tools"] {
                require!(
                    request.get(field).is_none(),
                    "{field}: not allowed when continuing a thread"
                );
            }
        } else {
            require!(
                thread["type"] == "create",
                "thread.type: Input should be 'create' or 'continue'"
            );
        }
        if !request["compaction"].is_null()
            || !items(&request["context_management"]["edits"]).is_empty()
        {
            return Err(ThreadError::UnsupportedRequest.rejection());
        }
        Ok(Some(Self {
            previous,
            fingerprint: json!([FIXED_FIELDS.map(|field| &request[field]), betas]),
        }))
    }
}

/// Every threaded reply, by its id.
#[derive(Default)]
pub(super) struct Threads(HashMap<String, Tip>);

enum Tip {
    Open { history: Box<History>, fingerprint: Value, used: Instant },
    InFlight,
    Continued,
}

impl Threads {
    /// Takes the history that ends in `id`. The caller then either continues it or stores it again.
    pub fn take(&mut self, id: &str, threading: &Threading) -> Result<History, ThreadError> {
        let tip = self.0.get_mut(id).ok_or(ThreadError::NotFound)?;
        if let Tip::Open { fingerprint, used, .. } = tip {
            if used.elapsed() > LIFETIME {
                return Err(ThreadError::NotFound);
            }
            if *fingerprint != threading.fingerprint {
                return Err(ThreadError::FingerprintMismatch);
            }
        }
        match std::mem::replace(tip, Tip::InFlight) {
            Tip::Open { history, .. } => Ok(*history),
            Tip::InFlight => Err(ThreadError::ContinueInFlight),
            Tip::Continued => {
                *tip = Tip::Continued;
                Err(ThreadError::AlreadyContinued)
            }
        }
    }

    pub fn store(&mut self, id: &str, history: History, threading: &Threading) {
        let fingerprint = threading.fingerprint.clone();
        self.0.insert(
            id.to_owned(),
            Tip::Open { history: Box::new(history), fingerprint, used: Instant::now() },
        );
    }

    pub fn mark_continued(&mut self, id: &str) {
        self.0.insert(id.to_owned(), Tip::Continued);
    }

    pub fn forget(&mut self, id: &str) {
        self.0.remove(id);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// Whether a client must start a new thread after this reply.
pub(super) fn ends_thread(reply: &Value) -> bool {
    reply["stop_reason"] == "refusal"
        || items(&reply["usage"]["iterations"])
            .iter()
            .any(|iteration| iteration["type"] == "fallback_message")
}
