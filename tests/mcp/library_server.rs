//! Serves the tests' tools on stdio.

mod library;

#[tokio::main]
async fn main() -> Result<(), toolwright::mcp::McpError> {
    library::server().stdio().await
}
