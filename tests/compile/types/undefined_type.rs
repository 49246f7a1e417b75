use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup(_query: Missing) -> u8 {
    unimplemented!()
}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
