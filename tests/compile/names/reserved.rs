use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn code_execution() {}

static TOOLS: Tools = tools![code_execution];

fn main() {
    let _ = (&TOOLS, code_execution);
}
