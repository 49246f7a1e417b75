//! The Model Context Protocol, both ways.
//!
//! - To call a server's tools from scripts, connect to a [`Program`] or an [`Endpoint`], and make a
//!   [`Selection`] of its tools.
//! - To offer your own tools to any MCP client, start a [`Server`].

mod bridge;
mod content;
mod server;

pub use bridge::{Connection, Endpoint, Program, Selection};
pub use server::{HttpServer, Server};

/// A server cannot be reached, its tools cannot be offered, or yours cannot be served. The message
/// names the cause.
#[derive(Clone)]
pub struct McpError(String);

impl McpError {
    fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

crate::message_error::message_error!(McpError);
