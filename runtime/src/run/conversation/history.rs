//! The messages so far, as the bytes of a request. Each is serialised once.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::api::Body;

/// Neighbours are merged up to this size, so that a long history is few pieces to send.
const PIECE_BYTES: usize = 128 * 1024;

/// A message, read back from its text.
#[derive(Deserialize)]
pub(super) struct Message {
    pub role: String,
    pub content: Vec<Box<RawValue>>,
}

/// One run of bytes, `,message,message`, held in shared pieces with no slack.
#[derive(Clone, Default)]
pub(super) struct History {
    /// Each with the offset of its end.
    pieces: Vec<(Bytes, usize)>,
    /// The offset of each message's comma.
    starts: Vec<usize>,
}

impl History {
    pub fn messages(&self) -> usize {
        self.starts.len()
    }

    pub fn bytes(&self) -> usize {
        self.pieces.last().map_or(0, |&(_, end)| end)
    }

    /// The bytes that the first `messages` messages take, if there are so many.
    pub fn offset(&self, messages: usize) -> Option<usize> {
        self.starts
            .get(messages)
            .copied()
            .or_else(|| (messages == self.messages()).then(|| self.bytes()))
    }

    pub fn push(&mut self, role: &str, blocks: impl IntoIterator<Item = Bytes>) {
        self.starts.push(self.bytes());
        let mut small = [",{\"role\":\"", role, "\",\"content\":["].concat().into_bytes();
        for (index, block) in blocks.into_iter().enumerate() {
            small.extend((index > 0).then_some(b','));
            if small.len() + block.len() <= PIECE_BYTES {
                small.extend_from_slice(&block);
            } else {
                self.append(std::mem::take(&mut small).into_boxed_slice().into());
                self.append(block);
            }
        }
        small.extend_from_slice(b"]}");
        self.append(small.into_boxed_slice().into());
    }

    pub fn push_serialised(&mut self, message: &str) {
        self.starts.push(self.bytes());
        self.append([",", message].concat().into());
    }

    pub fn truncate(&mut self, messages: usize) {
        let kept: Vec<_> = self.slices(0, self.offset(messages).unwrap_or(self.bytes())).collect();
        self.starts.truncate(messages);
        self.pieces.clear();
        kept.into_iter().for_each(|piece| self.append(piece));
    }

    /// Adds the messages from `first` on to `body`, with commas between them.
    pub fn send_from(&self, first: usize, body: &mut Body) {
        if let Some(comma) = self.starts.get(first) {
            self.slices(comma + 1, self.bytes()).for_each(|slice| body.push(slice));
        }
    }

    pub fn messages_from(&self, first: usize) -> impl Iterator<Item = String> {
        (first..self.messages()).map(|index| {
            let end = self.offset(index + 1).unwrap_or_default();
            let bytes = self.slices(self.starts[index] + 1, end).collect::<Vec<_>>().concat();
            String::from_utf8_lossy(&bytes).into_owned()
        })
    }

    fn slices(&self, start: usize, end: usize) -> impl Iterator<Item = Bytes> {
        let first = self.pieces.partition_point(|&(_, piece_end)| piece_end <= start);
        self.pieces[first..].iter().map_while(move |(piece, piece_end)| {
            let piece_start = piece_end - piece.len();
            (piece_start < end).then(|| {
                piece.slice(start.saturating_sub(piece_start)..piece.len().min(end - piece_start))
            })
        })
    }

    /// A piece swallows the ones before it that are not much larger, so a byte is copied only a
    /// few times before it comes to rest.
    fn append(&mut self, piece: Bytes) {
        let end = self.bytes() + piece.len();
        let (mut first, mut size) = (self.pieces.len(), piece.len());
        for (earlier, _) in self.pieces.iter().rev() {
            if earlier.len() > 2 * size || earlier.len() + size > PIECE_BYTES {
                break;
            }
            (first, size) = (first - 1, size + earlier.len());
        }
        let mut merged: Vec<_> = self.pieces.drain(first..).map(|(earlier, _)| earlier).collect();
        let piece = if merged.is_empty() {
            piece
        } else {
            merged.push(piece);
            merged.concat().into()
        };
        self.pieces.push((piece, end));
    }
}
