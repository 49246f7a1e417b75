use toolwright::{Tools, tool, tools};

#[derive(serde::Serialize)]
struct Oops;

/// Look something up.
#[tool(output = "a number")]
async fn lookup() -> Result<u8, Oops> {
    unimplemented!()
}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
