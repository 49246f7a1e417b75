//! The loop. A [`Conversation`] says what comes next, and an [`Agent`] does it: a request through
//! `api`, calls through `dispatch`, a script through `sandbox`.

mod agent;
mod call;
mod checkpoint;
mod conversation;
pub(crate) mod dispatch;
mod driver;
mod event;
mod handle;
pub(crate) mod observer;
mod outcome;

pub use agent::{Agent, AgentBuilder, BuildError, Thinking, ToolChoice, state};
#[cfg(feature = "mcp")]
pub(crate) use call::told;
pub use call::{Call, CallResult, Decision};
pub use checkpoint::{Checkpoint, CheckpointError, FileStore};
pub use conversation::{Conversation, CutOff, Next, Prompt, UsageError};
pub use event::{Event, Summary};
pub use handle::{Events, Run};
pub use outcome::{Answer, Limit, Reason, RunError};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
