use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup(#[arg(range = 1..5)] _limit: u8) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
