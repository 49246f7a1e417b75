use toolwright::{Tools, tool, tools};

struct Query;

/// Look something up.
#[tool]
async fn lookup(_query: Query) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
