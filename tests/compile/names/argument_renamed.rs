use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup(#[arg(rename = "$filter")] _filter: u8) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
