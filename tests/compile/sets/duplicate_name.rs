use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup() {}

/// Search.
#[tool(name = "lookup")]
async fn search() {}

static TOOLS: Tools = tools![lookup, search];

fn main() {
    let _ = &TOOLS;
}
