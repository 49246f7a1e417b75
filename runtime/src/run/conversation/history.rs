//! The messages so far, as the bytes of a request. Each is serialised once and never copied again.

use bytes::Bytes;

use crate::api::Body;

/// Small writes gather until they are this large, so that a long history is few pieces to send.
const PIECE_BYTES: usize = 32 * 1024;

/// One run of bytes, `,message,message`, held in shared pieces and a growing tail.
#[derive(Clone, Default)]
pub(super) struct History {
    /// Each with the offset of its end.
    pieces: Vec<(Bytes, usize)>,
    tail: Vec<u8>,
    /// The offset of each message's comma.
    starts: Vec<usize>,
}

impl History {
    pub fn messages(&self) -> usize {
        self.starts.len()
    }

    pub fn bytes(&self) -> usize {
        self.sealed_bytes() + self.tail.len()
    }

    /// The bytes that the first `messages` messages take, if there are so many.
    pub fn offset(&self, messages: usize) -> Option<usize> {
        self.starts
            .get(messages)
            .copied()
            .or_else(|| (messages == self.messages()).then(|| self.bytes()))
    }

    pub fn push(&mut self, role: &str, blocks: impl IntoIterator<Item = Bytes>) {
        self.begin();
        self.tail.extend_from_slice(b"{\"role\":\"");
        self.tail.extend_from_slice(role.as_bytes());
        self.tail.extend_from_slice(b"\",\"content\":[");
        for (index, block) in blocks.into_iter().enumerate() {
            if index > 0 {
                self.tail.push(b',');
            }
            self.write(block);
        }
        self.tail.extend_from_slice(b"]}");
    }

    pub fn push_serialised(&mut self, message: Bytes) {
        self.begin();
        self.write(message);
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
        let pieces = self.pieces[first..].iter().map_while(move |(piece, piece_end)| {
            let piece_start = piece_end - piece.len();
            (piece_start < end).then(|| {
                piece.slice(start.saturating_sub(piece_start)..piece.len().min(end - piece_start))
            })
        });
        let sealed = self.sealed_bytes();
        let tail = (end > sealed).then(|| {
            Bytes::copy_from_slice(&self.tail[start.saturating_sub(sealed)..end - sealed])
        });
        pieces.chain(tail)
    }

    fn sealed_bytes(&self) -> usize {
        self.pieces.last().map_or(0, |&(_, end)| end)
    }

    fn begin(&mut self) {
        self.starts.push(self.bytes());
        self.tail.push(b',');
    }

    fn write(&mut self, bytes: Bytes) {
        if bytes.len() >= PIECE_BYTES {
            self.seal_tail();
            self.seal(bytes);
        } else {
            self.tail.extend_from_slice(&bytes);
            if self.tail.len() >= PIECE_BYTES {
                self.seal_tail();
            }
        }
    }

    fn seal_tail(&mut self) {
        self.seal(Bytes::copy_from_slice(&self.tail));
        self.tail.clear();
    }

    fn seal(&mut self, piece: Bytes) {
        let end = self.sealed_bytes() + piece.len();
        self.pieces.push((piece, end));
    }
}
