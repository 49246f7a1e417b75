//! What the server and every Rust client share: the job, the tools' bodies and the stopwatch.

mod job;
mod stopwatch;
mod tools;

pub use job::{Chat, Dispatch, Job, Protocol, RUN_MARKER, WARM_UP, job, prompt};
pub use stopwatch::{report, runtime, start, time_dispatch, time_runs};
pub use tools::{Filter, Quote, QuoteArgs, WorkArgs, quote, work, work_result};

/// Any failure of a benchmark program.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The model that every client of the Messages API names.
pub const MODEL: &str = "claude-sonnet-4-6";

/// The `max_tokens` that every client sends.
pub const MAX_TOKENS: u32 = 16_000;
