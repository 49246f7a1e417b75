use toolwright::{Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup() {}

fn main() {
    let _: Tools = tools![lookup, lookup];
}
