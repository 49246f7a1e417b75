//! Tools: their definitions, schemas, arguments and results. Nothing here knows HTTP.

mod content;
mod context;
mod definition;
mod error;
mod runtime_tool;
mod set;

pub use content::{Content, Document, Image, Output};
pub(crate) use context::State;
pub use context::{CallContext, Caller, Provides};
pub(crate) use definition::{Offer, Tool, ToolFuture, strict_schema_for};
pub use error::{ArgumentError, DefinitionError, Failure};
pub use runtime_tool::RuntimeTool;
pub(crate) use set::check_together;
pub use set::{NoState, Tools};
