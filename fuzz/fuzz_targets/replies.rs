//! Response bodies, plain or streamed, with a form feed between one and the next.

#![no_main]

use serde_json::Value;
use toolwright::{ApiError, Conversation, Next, Reply};
use toolwright_fuzz::{check_and_finish, mutate_json};

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_json(data, size, max_size, seed)
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut conversation = Conversation::new();
    for body in data.split(|&byte| byte == b'\x0c').take(4) {
        let Ok(reply) = Reply::from_json(body).or_else(|_| read_stream(body)) else { return };
        if conversation.next() == Next::Question {
            conversation.ask("Go").expect("a finished conversation takes a question");
        }
        if let Err(reason) = conversation.receive(reply) {
            assert!(!reason.to_string().is_empty());
            assert_eq!(conversation.next(), Next::Request);
        }
        check_and_finish(&mut conversation);
    }
    check_sendable(&conversation);
});

/// No message is empty, and the message after a call holds its result.
fn check_sendable(conversation: &Conversation) {
    // A `Value` cannot hold all JSON: not half a surrogate pair, for one.
    let Ok(messages) = serde_json::from_str::<Vec<Value>>(&conversation.messages_json()) else {
        return;
    };
    let mut calls = Vec::new();
    for message in &messages {
        let blocks = message["content"].as_array().unwrap();
        assert!(!blocks.is_empty() && blocks.iter().all(|block| block["type"].is_string()));
        let ids = |kind: &str, key: &str| -> Vec<&Value> {
            blocks.iter().filter(|block| block["type"] == kind).map(|block| &block[key]).collect()
        };
        if !calls.is_empty() {
            assert_eq!(ids("tool_result", "tool_use_id"), calls);
        }
        calls = ids("tool_use", "id");
    }
    assert!(calls.is_empty());
}

/// However the body is cut into chunks, the outcome is the same.
fn read_stream(body: &[u8]) -> Result<Reply, ApiError> {
    let whole = Reply::from_stream([body]);
    let mut random = fastrand::Rng::with_seed(crc32fast::hash(body).into());
    let longest = 1 << random.u8(..8);
    let mut rest = body;
    let chunks = std::iter::from_fn(|| {
        let length = random.usize(..=longest).min(rest.len());
        rest.split_off(..length).filter(|chunk| !chunk.is_empty() || !rest.is_empty())
    });
    assert_eq!(format!("{:?}", Reply::from_stream(chunks)), format!("{whole:?}"));
    whole
}
