use toolwright::{Tools, tool, tools};

struct Row;

/// Look something up.
#[tool(output = "a row")]
fn lookup() -> Row {
    unimplemented!()
}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
