use toolwright::{Tools, tool, tools};

struct Db;

impl Db {
    /// Clear it.
    #[tool]
    async fn clear(&mut self) {}
}

static TOOLS: Tools<Db> = tools![<Db>::clear];

fn main() {
    let _ = (&TOOLS, Db::clear);
}
