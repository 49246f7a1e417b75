use toolwright::{Tools, tool, tools};

struct Db(std::cell::Cell<u8>);

impl Db {
    /// Look something up.
    #[tool]
    async fn lookup(&self) -> u8 {
        self.0.get()
    }
}

static TOOLS: Tools<Db> = tools![Db::lookup];

fn main() {
    let _ = &TOOLS;
}
