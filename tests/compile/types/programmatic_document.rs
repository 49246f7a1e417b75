use toolwright::{Tools, tool, tools};

type Report = anyhow::Result<toolwright::Document>;

/// Look something up.
#[tool(programmatic, direct, output = "a PDF")]
async fn lookup() -> Report {
    unimplemented!()
}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
