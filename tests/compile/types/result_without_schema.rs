use toolwright::{Tools, tool, tools};

#[derive(serde::Serialize)]
struct Row;

/// Look something up.
#[tool]
async fn lookup() -> anyhow::Result<Row> {
    unimplemented!()
}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
