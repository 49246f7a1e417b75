use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool(programmatic, disable_parallel_tool_use = true)]
async fn lookup() {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
