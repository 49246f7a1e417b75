//! The tools of an MCP server, as a tool set.
//!
//! A `Program` or an `Endpoint` opens a `Connection`. A `Selection` then turns each listed tool into
//! a `RuntimeTool`, with a name (`names`) and schemas (`schema`) that Python and the API accept.

mod connection;
mod discreet;
mod endpoint;
mod names;
mod program;
mod schema;
mod selection;
mod session;

pub use connection::Connection;
pub use endpoint::Endpoint;
pub use program::Program;
pub use selection::Selection;
