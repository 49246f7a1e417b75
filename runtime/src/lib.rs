//! Turn Rust functions into tools that Claude calls from Python scripts.

mod api;
mod message_error;
mod run;
pub mod sandbox;
#[cfg(feature = "testing")]
pub mod testing;
mod tool;

// Defining tools
#[doc(hidden)]
pub use tool::generated as __private;
pub use tool::{
    ArgumentError, CallContext, Caller, Content, DefinitionError, Document, Failure, ForcedTool,
    Image, Invoker, NoState, Output, Provides, RuntimeTool, Tools, tool,
};
pub use {schemars, serde, serde_json};

// Talking to the API
pub use api::{
    ApiError, ApiErrorKind, Client, ClientBuilder, ConfigError, Reply, ServerTool, StopReason,
    Usage,
};

// Running
pub use run::{
    Agent, AgentBuilder, Answer, BuildError, Call, CallResult, Checkpoint, CheckpointError,
    Conversation, CutOff, Decision, Event, Events, FileStore, Limit, Next, Prompt, Reason, Run,
    RunError, Summary, Thinking, ToolChoice, UsageError, state,
};

// Where scripts run
#[cfg(feature = "local")]
pub use sandbox::LocalSandbox;
pub use sandbox::{Sandbox, SandboxError};
