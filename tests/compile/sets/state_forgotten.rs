use toolwright::{Tools, tool, tools};

struct Db;

/// Look something up.
#[tool]
async fn lookup(#[state] _db: &Db) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
