/// Look something up.
#[toolwright::tool(programmatic)]
async fn lookup() {}

fn main() {
    let _ = toolwright::force!(lookup);
}
