use toolwright::{Tools, tool, tools};

struct Db;

/// Look something up.
#[tool]
async fn lookup(_db: &Db) {}

static TOOLS: Tools<Db> = tools![lookup];

fn main() {
    let _ = &TOOLS;
}
