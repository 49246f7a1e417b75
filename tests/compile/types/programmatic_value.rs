use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool(programmatic)]
async fn lookup() -> anyhow::Result<serde_json::Value> {
    unimplemented!()
}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
