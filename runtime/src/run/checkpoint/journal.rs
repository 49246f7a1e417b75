//! The bytes of a checkpoint file: a header line, then one record a line after its CRC-32.
//!
//! The header says how many bytes are known to be on disk. Past that point a bad line is a write
//! that a crash tore, and nothing depended on it. Before it, a bad line is damage.

use crate::api::json;
use crate::run::Conversation;
use crate::run::conversation::record::{Record, VERSION};

const MAGIC: &str = "toolwright-checkpoint";

pub(super) enum Unreadable {
    Newer(u64),
    Damaged(String),
}

/// Always the same length, so that it can be rewritten in place.
pub(super) fn header(durable_bytes: u64) -> String {
    format!("{MAGIC} {VERSION} {durable_bytes:020}\n")
}

pub(super) fn line(record: &Record) -> Vec<u8> {
    let mut line = b"00000000 ".to_vec();
    json::push(&mut line, record);
    let checksum = format!("{:08x}", crc32fast::hash(&line[9..]));
    line[..8].copy_from_slice(checksum.as_bytes());
    line.push(b'\n');
    line
}

/// Returns the conversation, if any step was stored, and the length of the sound part.
pub(super) fn read(file: &[u8]) -> Result<(Option<Conversation>, u64), Unreadable> {
    let mut lines = file.split_inclusive(|&byte| byte == b'\n');
    // A crash can come between making the file and writing to it.
    let Some(first) = lines.next() else { return Ok((None, 0)) };
    let durable_bytes = read_header(&String::from_utf8_lossy(first))?;
    let (mut conversation, mut end) = (None, first.len() as u64);
    for (line, number) in lines.zip(2..) {
        let damaged = |why: String| Unreadable::Damaged(format!("line {number}: {why}"));
        let Some(json) = checked(line) else {
            if end < durable_bytes && file.len() as u64 >= durable_bytes {
                return Err(damaged("it does not match its checksum".to_owned()));
            }
            break;
        };
        let record = serde_json::from_slice(json).map_err(|error| damaged(error.to_string()))?;
        conversation.get_or_insert_with(Conversation::new).replay(record).map_err(damaged)?;
        end += line.len() as u64;
    }
    if end < durable_bytes {
        return Err(Unreadable::Damaged(format!(
            "it is cut short: {end} of its {durable_bytes} bytes are there"
        )));
    }
    Ok((conversation, end))
}

fn read_header(line: &str) -> Result<u64, Unreadable> {
    let mut numbers = line.split_whitespace().skip(1).map(|word| word.parse::<u64>().ok());
    match (numbers.next().flatten(), numbers.next().flatten()) {
        (Some(version), _) if line.starts_with(MAGIC) && version > VERSION => {
            Err(Unreadable::Newer(version))
        }
        (_, Some(durable_bytes)) if line == header(durable_bytes) => Ok(durable_bytes),
        _ if line.contains(MAGIC) => Err(Unreadable::Damaged(
            "its header was changed, as by an editor or a conversion of line endings".to_owned(),
        )),
        _ => Err(Unreadable::Damaged("it does not begin as a FileStore's file does".to_owned())),
    }
}

fn checked(line: &[u8]) -> Option<&[u8]> {
    let (checksum, json) = line.strip_suffix(b"\n")?.split_at_checked(9)?;
    (checksum == format!("{:08x} ", crc32fast::hash(json)).as_bytes()).then_some(json)
}
