//! Serves the budget tools to any MCP client on stdio, or with `--http PORT` on loopback.

use toolwright::mcp::Server;
use toolwright_examples::budget::{Db, TOOLS};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let server =
        Server::new(&TOOLS).state(Db::sample()?).identity("budget", env!("CARGO_PKG_VERSION"));

    // Stdout carries the protocol, so messages go to stderr.
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => {
            eprintln!("Serving the budget tools on stdio, for an MCP client. End with Ctrl-D.");
            server.stdio().await?;
        }
        [flag, port]
            if flag == "--http"
                && let Ok(port) = port.parse() =>
        {
            let listening = server.http(port).await?;
            eprintln!("Serving the budget tools at {}", listening.url());
            listening.forever().await;
        }
        _ => anyhow::bail!("usage: mcp_server [--http PORT]"),
    }
    Ok(())
}
