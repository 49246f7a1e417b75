//! Things that go wrong on purpose.

use std::time::Duration;

use serde_json::Value;

use super::thread::ThreadError;
use crate::testing::rejection::Rejection;

/// Something that goes wrong with one request. Give it to
/// [`Emulator::fail_next`](super::Emulator::fail_next) or
/// [`Emulator::fail_when`](super::Emulator::fail_when).
///
/// ```
/// use toolwright::testing::Fault;
///
/// let spend_cap = Fault::status(429).code("enforced_spend_limit_reached");
/// ```
#[derive(Clone, Debug)]
pub struct Fault(pub(super) Kind);

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Reject(Rejection),
    Disconnect,
    Hang,
    Delivery(Delivery),
    Thread(ThreadError),
    DeadContainer,
    ScriptTimeout,
}

/// How a reply that was worked out in full fails to arrive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Delivery {
    Lost,
    Cut,
    Stalled,
    ErrorEvent,
}

impl Fault {
    /// An error with this HTTP status, and the error type that the API pairs with it.
    pub fn status(status: u16) -> Self {
        Self(Kind::Reject(Rejection::new(status, format!("Emulated failure with status {status}"))))
    }

    /// A 429 with a `retry-after` header.
    pub fn rate_limited(retry_after: Duration) -> Self {
        Self::status(429).header("retry-after", &retry_after.as_secs_f64().to_string())
    }

    /// A 529.
    pub fn overloaded() -> Self {
        Self::status(529).message("Overloaded")
    }

    /// Sets the message of an error made by [`status`](Self::status).
    #[must_use]
    pub fn message(self, message: &str) -> Self {
        self.edit(|rejection| rejection.message = message.to_owned())
    }

    /// Sets `error.details.error_code` of an error made by [`status`](Self::status).
    #[must_use]
    pub fn code(self, code: &str) -> Self {
        self.edit(|rejection| rejection.code = Some(code.to_owned()))
    }

    /// Adds a response header to an error made by [`status`](Self::status).
    #[must_use]
    pub fn header(self, name: &str, value: &str) -> Self {
        self.edit(|rejection| rejection.headers.push((name.to_owned(), value.to_owned())))
    }

    /// The connection closes before the request has had any effect.
    pub fn disconnect() -> Self {
        Self(Kind::Disconnect)
    }

    /// The request has no effect and is never answered.
    pub fn hang() -> Self {
        Self(Kind::Hang)
    }

    /// The request has its effect, but the connection closes before any of the reply.
    pub fn lost_reply() -> Self {
        Self(Kind::Delivery(Delivery::Lost))
    }

    /// The connection closes half-way through the reply.
    pub fn cut_reply() -> Self {
        Self(Kind::Delivery(Delivery::Cut))
    }

    /// The reply stops half-way, and the connection stays open.
    pub fn stall() -> Self {
        Self(Kind::Delivery(Delivery::Stalled))
    }

    /// A stream ends half-way in an `overloaded_error` event. A reply that is not streamed becomes
    /// a 529.
    pub fn error_event() -> Self {
        Self(Kind::Delivery(Delivery::ErrorEvent))
    }

    /// One of the errors of message threads. It fits a request that continues a thread, and
    /// [`ThreadError::UnsupportedRequest`] also one that creates a thread.
    pub fn thread(error: ThreadError) -> Self {
        Self(Kind::Thread(error))
    }

    /// The request's container is gone for good: a 404 now and whenever it is named again. It fits
    /// a request that names a container.
    pub fn dead_container() -> Self {
        Self(Kind::DeadContainer)
    }

    /// The results come too late: the paused script has ended in a `TimeoutError`. It fits a
    /// request that names a container, and changes nothing unless a script is paused there.
    pub fn script_timeout() -> Self {
        Self(Kind::ScriptTimeout)
    }

    fn edit(mut self, edit: impl FnOnce(&mut Rejection)) -> Self {
        if let Kind::Reject(rejection) = &mut self.0 {
            edit(rejection);
        }
        self
    }

    pub(super) fn fits(&self, request: &Value) -> bool {
        match self.0 {
            Kind::Thread(ThreadError::UnsupportedRequest) => request["thread"].is_object(),
            Kind::Thread(_) => request["thread"]["type"] == "continue",
            Kind::DeadContainer | Kind::ScriptTimeout => !request["container"].is_null(),
            _ => true,
        }
    }
}
