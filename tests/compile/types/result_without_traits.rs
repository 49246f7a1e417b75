use toolwright::{Tools, tool, tools};

struct Row;

/// Look something up.
#[tool]
async fn lookup() -> Vec<Row> {
    unimplemented!()
}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
