//! Ids and signatures carry what the API would remember, so that any emulator can go on from a
//! history alone.

use serde_json::Value;

use super::json::{Digest, text};

/// A fresh id such as `msg_emu3kTz…`.
pub fn fresh(kind: &str) -> String {
    let random: String = std::iter::repeat_with(fastrand::alphanumeric).take(16).collect();
    format!("{kind}_emu{random}")
}

/// The id of a direct call that follows `thoughts` thinking blocks in its message.
pub fn call(thoughts: usize) -> String {
    format!("{}_{thoughts}", fresh("toolu"))
}

/// The id of a script that runs in `container`, and follows `thoughts` thinking blocks in its
/// message.
pub fn script(container: &str, thoughts: usize) -> String {
    format!("{}_{container}_{thoughts}", fresh("srvtoolu"))
}

pub fn is_emulated(id: &str) -> bool {
    id.split_once('_').is_some_and(|(_, rest)| rest.starts_with("emu"))
}

/// The container of a script that an emulator runs.
pub fn container_of(script: &str) -> Option<&str> {
    let (_, rest) = script.strip_prefix("srvtoolu_emu")?.split_once('_')?;
    Some(rest.rsplit_once('_')?.0)
}

pub fn thoughts_before(id: &str) -> Option<usize> {
    id.rsplit_once('_').filter(|_| is_emulated(id))?.1.parse().ok()
}

/// Binds a thinking block to its own text and to the conversation before it.
pub fn signature(thinking: &Value, conversation: u64) -> String {
    format!("sig_emu{:x}.{conversation:x}", Digest::of(thinking))
}

/// The signature of a thinking block, if an emulator made it.
pub fn emulated_signature(block: &Value) -> Option<&str> {
    Some(text(&block["signature"])).filter(|signature| is_emulated(signature))
}
