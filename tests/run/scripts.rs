//! Hosted scripts: the cycle of pauses.

use toolwright::testing::ToolErrors;

use crate::support::*;

#[tokio::test]
async fn pauses_are_counted_apart_from_turns() {
    for stream in [false, true] {
        let bench = Bench::new([sum_script(30), printed()]).await;
        let answer =
            bench.builder().stream(stream).max_turns(2).build().unwrap().run("Go").await.unwrap();
        assert_eq!(answer.text(), "870");
        let Summary {
            requests,
            turns,
            pauses,
            calls,
            context_bytes,
            tool_bytes,
            kept_out_bytes,
            ..
        } = *answer.summary();
        assert_eq!((requests, turns, pauses, calls), (31, 2, 30, 30));
        assert_eq!((tool_bytes, context_bytes, kept_out_bytes), (55, 4, 51));

        let requests = bench.emulator.requests();
        assert_eq!(
            requests[0]["tools"][0],
            json!({ "type": "code_execution_20260120", "name": "code_execution" })
        );
        for request in &requests[1..] {
            assert_eq!(request["tools"], requests[0]["tools"]);
            assert_eq!(request["container"].as_str(), answer.conversation().container());
        }
    }
}

#[tokio::test]
async fn the_calls_of_a_gather_run_together_in_one_pause() {
    let script = "import asyncio\nprint(*await asyncio.gather(meet({}), meet({}), meet({})))";
    let bench = Bench::new([Turn::script(script), printed()]).await;
    let answer = bench.agent().run("Go").await.unwrap();
    assert_eq!((answer.text(), answer.summary().pauses), ("met met met", 1));
}

#[tokio::test]
async fn a_failure_is_clear_whether_it_is_raised_or_returned() {
    for errors in [ToolErrors::Raised, ToolErrors::Returned] {
        let script =
            "try:\n    print(await fail({}))\nexcept Exception as error:\n    print(error)";
        let bench = Bench::new([Turn::script(script), printed()]).await;
        bench.emulator.tool_errors(errors);
        assert_eq!(bench.answer().await, "Error: the database is down");
    }
}

#[tokio::test]
async fn a_script_gets_an_empty_result_as_it_is() {
    let bench =
        Bench::new([Turn::script("print(repr(await fill({'bytes': 0})))"), printed()]).await;
    assert_eq!(bench.answer().await, "''");
}

#[tokio::test]
async fn scripts_and_direct_calls_alternate_in_one_container() {
    let turns = [
        Turn::script("kept = await double({'n': 4})"),
        doubling(1),
        Turn::script("print(kept)"),
        printed(),
    ];
    assert_eq!(Bench::new(turns).await.answer().await, "8");
}

#[tokio::test]
async fn a_history_of_many_pieces_is_sent_and_stored_whole() {
    let script = "print(sum([len(await fill({'bytes': n})) for n in [1, 70000, 70000, 140000, 3, 100000, 131072, 9]]))";
    let bench = Bench::new([Turn::script(script), printed()]).await;
    let answer = bench.agent().run("Go").await.unwrap();
    assert_eq!(answer.text(), "511085");
    let history = messages(&stored(answer.conversation()));
    assert_eq!(bench.emulator.requests()[8]["messages"], json!(history[..17]));
}
