use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool(programmatic)]
async fn lambda() {}

static TOOLS: Tools = tools![lambda];

fn main() {
    let _ = (&TOOLS, lambda);
}
