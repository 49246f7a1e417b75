use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup(#[state] _db: &mut String) {}

static TOOLS: Tools<String> = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
