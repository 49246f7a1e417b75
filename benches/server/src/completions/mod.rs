//! OpenAI's Chat Completions, in which each pause is a turn of the model with direct calls.

mod history;
mod replies;

pub use history::history;
pub use replies::Completions;
