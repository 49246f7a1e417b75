use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool(cache)]
async fn lookup() {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
