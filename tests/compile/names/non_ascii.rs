use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn søk() {}

static TOOLS: Tools = tools![søk];

fn main() {
    let _ = (&TOOLS, søk);
}
