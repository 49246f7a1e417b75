use toolwright::{Tools, tool, tools};

struct Db;
struct App;

/// Look something up.
#[tool]
async fn lookup(#[state] _db: &Db) {}

static TOOLS: Tools<App> = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
