//! Answers questions about a CSV of warehouse credit usage with pandas, in the local sandbox.
//! The table is loaded before the first script, and the model sees only what scripts print.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use toolwright::testing::Turn;
use toolwright::{Conversation, LocalSandbox, Sandbox};
use toolwright_examples::{Demo, Options, SandboxChoice};

const USAGE: &str = "Usage: warehouse [FLAGS] [USAGE.csv [QUESTION..., with --live]]

USAGE.csv has the columns date (2026-07-31), warehouse, team and credits. Only the local sandbox applies.";
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/warehouse/usage.csv");

/// Each question, and the script that the scripted model writes for it. The second reuses a variable.
const QUESTIONS: [(&str, &str); 2] = [
    (
        "Which warehouse used the most credits?",
        r#"by_warehouse = df.groupby("warehouse").credits
totals = by_warehouse.sum()
print(f"{totals.idxmax()} used the most: {totals.max():,.2f} of {totals.sum():,.2f} credits.")"#,
    ),
    (
        "Which day stands out most from its warehouse's usual use?",
        r#"usual = by_warehouse.transform("median")
day = df.assign(usual=usual).loc[(df.credits - usual).abs().idxmax()]
print(f"{day.warehouse} ({day.team}) used {day.credits:,.2f} credits on {day.date:%Y-%m-%d}; {day.usual:,.2f} is usual.")"#,
    ),
];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse(USAGE, SandboxChoice::Local)?;
    ensure!(
        options.sandbox == SandboxChoice::Local,
        "the table is loaded on this machine: use --sandbox local"
    );
    let csv = PathBuf::from(options.words.first().map_or(SAMPLE, String::as_str));
    let mut questions: Vec<&str> = options.words.iter().skip(1).map(String::as_str).collect();
    ensure!(
        options.live || questions.is_empty(),
        "the scripted model knows two questions: add --live to ask your own"
    );
    if questions.is_empty() {
        questions.extend(QUESTIONS.map(|(question, _)| question));
    }
    let sandbox = sandbox_with(&csv)?;
    let demo = Demo::start(&options, scripted_turns()).await?;

    let agent = demo.agent().sandbox(sandbox).build()?;
    let mut conversation = Conversation::new();
    for question in questions {
        println!("\n> {question}");
        demo.show(agent.ask(&mut conversation, question)).await?;
    }
    Ok(())
}

fn sandbox_with(csv: &Path) -> anyhow::Result<LocalSandbox> {
    let csv = csv.canonicalize().with_context(|| format!("cannot read {}", csv.display()))?;
    let startup =
        format!("{}\ndf = load({})", include_str!("load.py"), serde_json::to_string(&csv)?);

    // A trial of our own code, so that a missing pandas or a bad row is reported before any request.
    let trial = Command::new("python3")
        .args(["-I", "-c", &startup])
        .output()
        .context("this example needs python3")?;
    ensure!(trial.status.success(), "{}", String::from_utf8_lossy(&trial.stderr).trim());

    Ok(Sandbox::local().read_only(csv).startup(startup).note(
        "pandas is imported as `pd`. `df` holds the credits that each warehouse used each day, in the columns date \
         (datetime), warehouse, team and credits (number).",
    ))
}

fn scripted_turns() -> impl Iterator<Item = Turn> {
    QUESTIONS
        .into_iter()
        .flat_map(|(_, script)| [Turn::script(script), Turn::reply(|seen| seen.result())])
}
