use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool(programmatic)]
async fn lookup() -> toolwright::Image {
    unimplemented!()
}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
