use toolwright::{Tools, tool, tools};

#[tool]
async fn lookup() {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
