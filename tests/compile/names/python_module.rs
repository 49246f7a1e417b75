use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool(programmatic)]
async fn json() {}

static TOOLS: Tools = tools![json];

fn main() {
    let _ = (&TOOLS, json);
}
