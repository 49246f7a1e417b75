//! Anthropic's Messages API, in which a script makes the calls.

mod history;
mod replies;

pub use history::history;
pub use replies::Messages;

fn message_id(run: usize, index: usize) -> String {
    crate::calls::id("msg", run, index)
}
