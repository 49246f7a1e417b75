use toolwright::{Agent, Client, Tools, tool, tools};

/// Look something up.
#[tool]
async fn lookup(#[state] _db: &String) {}

static TOOLS: Tools<String> = tools![lookup];

fn main() {
    let builder = Agent::builder(Client::from_env().unwrap(), "model").tools(&TOOLS);
    let _ = builder.build();
}
