use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool(programmatic direct)]
async fn lookup() {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
