//! Checks, after the clock has stopped, that the client did the whole job.

use std::collections::HashMap;

use bench_workload::{Chat, Error, Filter, work_result};
use serde_json::Value;

use crate::ledger::{Run, pauses};
use crate::replies::{call_id, message_id, script_calls};

/// Returns the bytes of history of all timed runs, or the first thing that is amiss.
pub fn audit(chat: &Chat, runs: &[Run]) -> Result<usize, Error> {
    let filter: Option<Filter> = chat.filter.clone().map(serde_json::from_value).transpose()?;
    let result = |n: usize| work_result(n as u64, filter.as_ref(), &chat.rows);
    for (number, run) in runs.iter().enumerate() {
        check_sizes(chat, number, run)?;
        let bodies = run.kept.iter().map(|body| serde_json::from_slice(body));
        let requests: Vec<Value> = bodies.collect::<Result<_, _>>()?;
        check_settings(chat, number, &requests)?;
        if chat.local {
            let lengths = (0..script_calls(chat, number)).map(|n| result(n).chars().count());
            check_script_output(&requests, lengths.sum())?;
        } else {
            check_results(chat, number, &requests, result)?;
        }
    }
    Ok(runs.iter().skip(1).flat_map(|run| &run.kept).map(Vec::len).sum())
}

fn check_sizes(chat: &Chat, number: usize, run: &Run) -> Result<(), Error> {
    let (made, due) = (run.sizes.len(), pauses(chat, number) + 1);
    if made != due {
        return Err(format!("stopped after request {made} of {due}").into());
    }
    // Only the last request of a whole history is parsed. The others must at least have grown.
    let grew = |sizes: &[usize]| sizes[1] > sizes[0] + chat.calls * chat.rows.len();
    if !chat.threads && !chat.local && !run.sizes.windows(2).all(grew) {
        return Err("a request lacks part of the history".into());
    }
    Ok(())
}

fn check_settings(chat: &Chat, number: usize, requests: &[Value]) -> Result<(), Error> {
    for (index, request) in requests.iter().enumerate() {
        let thread = &request["thread"];
        let threaded_as_asked = match index {
            _ if !chat.threads => thread.is_null(),
            0 => thread["type"] == "create",
            _ => thread["previous_message_id"] == message_id(number, index - 1),
        };
        if !threaded_as_asked {
            return Err(format!("a request has the wrong thread: {thread}").into());
        }
        if (request["stream"] == true) != chat.stream {
            return Err("a request has the wrong `stream`".into());
        }
        if request["tools"].is_array() != (index == 0) {
            return Err("tools belong in each request that does not continue a thread".into());
        }
    }
    Ok(())
}

fn check_results(
    chat: &Chat,
    number: usize,
    requests: &[Value],
    result: impl Fn(usize) -> String,
) -> Result<(), Error> {
    let due = pauses(chat, number) * chat.calls;
    let results: Vec<_> = blocks(requests, "tool_result").collect();
    let echoed = blocks(requests, "tool_use").count();
    if results.len() != due || echoed != if chat.threads { 0 } else { due } {
        return Err(
            format!("sent {} results and {echoed} calls for {due} calls", results.len()).into()
        );
    }
    let by_id: HashMap<_, _> =
        results.into_iter().map(|block| (block["tool_use_id"].as_str(), block)).collect();
    for n in 0..due {
        let sent = by_id.get(&Some(&*call_id(number, n))).and_then(|block| text(block));
        if sent != Some(&result(n)) {
            return Err(
                format!("call {n} has the wrong result: {:.100}", sent.unwrap_or("none")).into()
            );
        }
    }
    Ok(())
}

fn check_script_output(requests: &[Value], total: usize) -> Result<(), Error> {
    let output = blocks(requests, "tool_result").find_map(text).unwrap_or_default();
    if !output.lines().any(|line| line == format!("total {total}")) {
        return Err(format!("the script did not print its total: {output:.200}").into());
    }
    Ok(())
}

fn blocks<'a>(requests: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let items = |value: &'a Value| value.as_array().into_iter().flatten();
    let messages = requests.iter().flat_map(move |request| items(&request["messages"]));
    let blocks = messages.flat_map(move |message| items(&message["content"]));
    blocks.filter(move |block| block["type"] == kind)
}

/// A result's text, whether it is sent as a string or as a block.
fn text(result: &Value) -> Option<&str> {
    let content = &result["content"];
    content.as_str().or(content[0]["text"].as_str())
}
