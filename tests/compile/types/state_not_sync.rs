use toolwright::{Tools, tool, tools};

struct Db(std::cell::Cell<u8>);

/// Look something up.
#[tool]
async fn lookup(#[state] db: &Db) -> u8 {
    db.0.get()
}

static TOOLS: Tools<Db> = tools![lookup];

fn main() {
    let _ = &TOOLS;
}
