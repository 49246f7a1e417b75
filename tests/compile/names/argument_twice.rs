use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup(_a: u8, #[arg(rename = "_a")] _b: u8) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
