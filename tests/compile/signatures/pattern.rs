use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup((_x, _y): (u8, u8)) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
