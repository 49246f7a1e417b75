use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool(programmatic)]
async fn print() {}

static TOOLS: Tools = tools![print];

fn main() {
    let _ = (&TOOLS, print);
}
