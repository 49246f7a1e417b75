use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup(_name: &mut String) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
