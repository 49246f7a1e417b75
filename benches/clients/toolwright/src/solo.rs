//! Jobs that need no server and have no peer. Each reports how many units of work it saw done.

use bench_workload::{self as workload, Error, MODEL, WorkArgs};
use toolwright::testing::{Emulator, Turn};
use toolwright::{Agent, RuntimeTool, Tools};

use crate::WORK;

pub async fn run(name: &str, size: usize) -> Result<(), Error> {
    match name {
        "emulator" => emulator(size).await,
        "build" => build(size).await,
        _ => Err(format!("no job is named {name}").into()),
    }
}

/// A whole test, from the emulator's start: one script that pauses so many times.
async fn emulator(pauses: usize) -> Result<(), Error> {
    let script = format!("for n in range({pauses}):\n    await work({{'n': n}})");
    let start = workload::start();
    let emulator = Emulator::start([Turn::script(script), Turn::text("Done.")]).await?;
    let agent = Agent::builder(emulator.client(), MODEL).tools(&WORK).threads(true).build()?;
    agent.run("Do the work.").await?;
    let elapsed = start.elapsed();
    workload::report(elapsed, emulator.calls().iter().filter(|call| !call.is_error).count())
}

/// Derives a nested schema for each of so many tools, and builds an agent of them.
async fn build(count: usize) -> Result<(), Error> {
    let emulator = Emulator::start([Turn::text("Done.")]).await?;
    let builder = Agent::builder(emulator.client(), MODEL);
    let start = workload::start();
    let tools: Tools = (0..count)
        .map(|n| {
            let schema = schemars::schema_for!(WorkArgs).to_value();
            let body = |_, _| async { Ok(String::new()) };
            RuntimeTool::new(format!("work_{n}"), "Fetch one page of rows.", schema, body)
                .programmatic()
        })
        .collect();
    let agent = builder.tools(&tools).build()?;
    let elapsed = start.elapsed();
    agent.run("Do nothing.").await?;
    let requests = emulator.requests();
    let offered = requests.iter().flat_map(|request| request["tools"].as_array()).flatten();
    workload::report(elapsed, offered.filter(|tool| tool["input_schema"].is_object()).count())
}
