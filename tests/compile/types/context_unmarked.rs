use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup(_call: toolwright::CallContext) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
