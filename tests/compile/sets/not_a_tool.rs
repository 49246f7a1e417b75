use toolwright::{Tools, tools};

async fn lookup() {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = &TOOLS;
}
