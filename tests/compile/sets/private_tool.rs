use toolwright::{Tools, tools};

mod shop {
    /// Look something up.
    #[toolwright::tool]
    async fn lookup() {}
}

static TOOLS: Tools = tools![shop::lookup];

fn main() {
    let _ = &TOOLS;
}
