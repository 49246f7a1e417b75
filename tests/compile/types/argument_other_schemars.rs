use toolwright::{Tools, tool, tools};

#[derive(serde::Deserialize)]
struct Query;

// What the derive of schemars 0.8 writes.
impl schemars08::JsonSchema for Query {
    fn schema_name() -> String {
        "Query".into()
    }

    fn json_schema(_: &mut schemars08::SchemaGenerator) -> schemars08::schema::Schema {
        true.into()
    }
}

/// Look something up.
#[tool]
async fn lookup(_query: Query) {}

static TOOLS: Tools = tools![lookup];

fn main() {
    let _ = (&TOOLS, lookup);
}
