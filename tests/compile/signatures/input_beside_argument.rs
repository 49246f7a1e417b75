use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup(#[input] _all: serde_json::Value, _more: u8) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
