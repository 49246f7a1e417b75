use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup() -> impl std::fmt::Display {
    1
}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
