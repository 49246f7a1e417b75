use std::fs;

use toolwright::testing::Emulator;
use toolwright::{Agent, Conversation};

use crate::{QUESTIONS, sandbox_with, scripted_turns};

async fn answers(csv: &str) -> anyhow::Result<Vec<String>> {
    let file = tempfile::NamedTempFile::with_prefix("it's \"usage\" ")?;
    fs::write(&file, csv)?;
    let emulator = Emulator::start(scripted_turns()).await?;
    let agent =
        Agent::builder(emulator.client(), "model").sandbox(sandbox_with(file.path())?).build()?;
    let (mut conversation, mut answers) = (Conversation::new(), Vec::new());
    for (question, _) in QUESTIONS {
        answers.push(agent.ask(&mut conversation, question).await?.text().trim().to_owned());
    }
    Ok(answers)
}

#[tokio::test]
#[ignore = "needs pandas"]
async fn the_answers_come_from_the_file() -> anyhow::Result<()> {
    let as_a_spreadsheet_saves_it = "\u{feff}Date;Warehouse;Team;Credits\r\n2026-01-01;A;x;1\r\n2026-01-02;A;x;2\r\n\
                                     2026-01-03;A;x;9.5\r\n2026-01-01;NA;y;20\r\n;;;\r\n";
    let expected = [
        "NA used the most: 20.00 of 32.50 credits.",
        "A (x) used 9.50 credits on 2026-01-03; 2.00 is usual.",
    ];
    assert_eq!(answers(as_a_spreadsheet_saves_it).await?, expected);
    Ok(())
}

#[tokio::test]
#[ignore = "needs pandas"]
async fn an_ambiguous_value_is_refused_with_its_line() {
    let csv = "date,warehouse,team,credits\n2026-01-01,A,x,1\n\n01/02/2026,A,x,2\n";
    let error = answers(csv).await.unwrap_err().to_string();
    assert!(error.contains("line 4: date is '01/02/2026', but must be a date like"), "{error}");
}
