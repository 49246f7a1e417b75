use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup(#[cfg(unix)] _mode: u32) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
