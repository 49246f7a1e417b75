use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup<T>(_value: T) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup::<u8>);
}
