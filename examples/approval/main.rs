//! A refund waits for a person's yes. The first process suspends the run and exits; a second one
//! finishes it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail, ensure};
use serde_json::json;
use toolwright::testing::Turn;
use toolwright::{Agent, Decision, FileStore, Reason, Tools, tool, tools};
use toolwright_examples::{Demo, Options, SandboxChoice};

const USAGE: &str =
    "Usage: approval [FLAGS]                   both steps, each in a process of its own
       approval [FLAGS] ask FOLDER        ask for a refund, and suspend
       approval [FLAGS] allow|deny FOLDER decide, and finish the run";

/// The file in which refunds are booked.
struct Ledger(PathBuf);

/// Pay money back to the customer of an order.
#[tool(approval)]
fn refund(#[state] ledger: &Ledger, order: u32, cents: u32) -> std::io::Result<String> {
    let entry = format!("Refunded {cents} cents on order {order}.");
    writeln!(std::fs::File::options().create(true).append(true).open(&ledger.0)?, "{entry}")?;
    Ok(entry)
}

static TOOLS: Tools<Ledger> = tools![refund];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse(USAGE, SandboxChoice::None)?;
    let (step, folder) = match options.words.as_slice() {
        [] => return both_steps(),
        [step, folder] => (step.as_str(), Path::new(folder)),
        _ => bail!("{USAGE}"),
    };
    let turns = [
        Turn::call("refund", json!({ "order": 1042, "cents": 2500 })),
        Turn::reply(|seen| seen.result()),
    ];
    let demo = Demo::start(&options, turns).await?;
    let agent = demo.agent().tools(&TOOLS).state(Ledger(folder.join("ledger.txt"))).build()?;
    match step {
        "ask" => ask(&demo, &agent, folder).await,
        "allow" => decide(&demo, &agent, folder, Decision::Allow).await,
        "deny" => {
            decide(&demo, &agent, folder, Decision::Deny("The order was delivered intact.".into()))
                .await
        }
        _ => bail!("{USAGE}"),
    }
}

async fn ask(demo: &Demo, agent: &Agent, folder: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let (store, mut conversation) = FileStore::create(folder.join("refund.run")).await?;
    let run = agent
        .ask(&mut conversation, "Order 1042 arrived broken. Refund its $25.")
        .checkpoint(store);
    if let Err(error) = demo.show(run).await {
        let Reason::NeedsApproval(calls) = error.reason() else { return Err(error.into()) };
        for call in calls {
            println!("\nWaiting for approval: {} {}", call.name(), call.arguments_json());
        }
    }
    Ok(())
}

async fn decide(
    demo: &Demo,
    agent: &Agent,
    folder: &Path,
    decision: Decision,
) -> anyhow::Result<()> {
    let (store, mut conversation) = FileStore::open(folder.join("refund.run")).await?;
    let waiting: Vec<_> = conversation.pending_calls().cloned().collect();
    if waiting.is_empty() {
        println!("\nNothing waits for approval.");
    }
    for call in waiting {
        conversation.decide(call.id(), decision.clone())?;
    }
    demo.show(agent.resume(&mut conversation).checkpoint(store)).await?;
    Ok(())
}

fn both_steps() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    for step in ["ask", "allow"] {
        println!("\n=== approval {step} {}", folder.path().display());
        let status = Command::new(std::env::current_exe()?)
            .args(std::env::args().skip(1))
            .arg(step)
            .arg(folder.path())
            .status()?;
        ensure!(status.success(), "the step `{step}` failed");
        let ledger = std::fs::read_to_string(folder.path().join("ledger.txt")).unwrap_or_default();
        println!("\nThe process has exited. Refunds in the ledger: {}", ledger.lines().count());
    }
    Ok(())
}
