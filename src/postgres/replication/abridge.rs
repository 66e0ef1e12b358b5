//! Takes in a huge row change piece by piece, and leaves its large values out.
//!
//! The stream only says what is dirty, which large values hardly ever tell.

use bytes::{Buf, BufMut, BytesMut};

use crate::postgres::Error;
use crate::postgres::pgoutput::OMITTED;

/// A larger message is abridged, and values go on being kept until they take this much.
pub const MOST_KEPT: usize = 2 << 20;
/// A value that a key could hold is always kept.
const LONGEST_KEY: usize = 3000;
/// A kind and a table.
const CHANGE_HEADER: usize = 5;
/// A kind and a number of cells.
const TUPLE_HEADER: usize = 3;
/// A kind and a length.
const TEXT_HEADER: usize = 5;

pub struct Abridger {
    kept: BytesMut,
    /// Of the message, and of these of the value that is being left out.
    unread: usize,
    to_skip: usize,
    cells_left: u16,
}

impl Abridger {
    /// Starts on the message of `size` bytes that `input` begins with, if enough of it is in to show
    /// that it is a row change. That begins at `start`.
    pub fn start(input: &mut BytesMut, start: usize, size: usize) -> Option<Abridger> {
        let header = input.get(start..start + CHANGE_HEADER)?;
        matches!(header[0], b'I' | b'U' | b'D').then(|| Abridger {
            kept: BytesMut::from(&input.split_to(start + CHANGE_HEADER)[..]),
            unread: size - start - CHANGE_HEADER,
            to_skip: 0,
            cells_left: 0,
        })
    }

    /// Takes what it can of `input`, and gives the message once that was all of it.
    pub fn take(&mut self, input: &mut BytesMut) -> Result<Option<BytesMut>, Error> {
        loop {
            let skipped = self.to_skip.min(input.len());
            input.advance(skipped);
            self.to_skip -= skipped;
            if self.to_skip > 0 {
                return Ok(None);
            }
            if self.unread == 0 {
                return Ok(Some(std::mem::take(&mut self.kept)));
            }
            let size = match (self.cells_left, &input[..]) {
                (0, _) => TUPLE_HEADER,
                (_, [b't', a, b, c, d, ..]) => {
                    TEXT_HEADER + u32::from_be_bytes([*a, *b, *c, *d]) as usize
                }
                (_, [] | [b't', ..]) => return Ok(None),
                _ => 1,
            };
            let unread = (self.unread.checked_sub(size)).ok_or_else(Error::unexpected)?;
            if size > LONGEST_KEY && self.kept.len() + size > MOST_KEPT {
                self.kept.put_u8(OMITTED);
                self.to_skip = size;
            } else if size <= input.len() {
                self.kept.put((&mut *input).take(size));
            } else {
                return Ok(None);
            }
            self.unread = unread;
            self.cells_left = match self.cells_left {
                0 => (&self.kept[self.kept.len() - 2..]).get_u16(),
                left => left - 1,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::postgres::pgoutput::{self, Cell, Message, Old};

    fn text(length: usize) -> Vec<u8> {
        [
            &b"t"[..],
            &(length as u32).to_be_bytes(),
            &vec![b'a'; length],
        ]
        .concat()
    }

    fn abridged(message: &[u8], piece: usize) -> Result<(BytesMut, Vec<u8>), Error> {
        let stream = [message, b"next"].concat();
        let (header, mut rest) = stream.split_at(CHANGE_HEADER);
        let mut input = BytesMut::from(header);
        let mut abridger = Abridger::start(&mut input, 0, message.len()).unwrap();
        loop {
            if let Some(kept) = abridger.take(&mut input)? {
                return Ok((kept, [&input, rest].concat()));
            }
            assert!(input.len() < MOST_KEPT && !rest.is_empty());
            input.put(rest.split_off(..piece.min(rest.len())).unwrap());
        }
    }

    #[test]
    fn large_values_are_left_out_however_the_message_arrives() {
        let (huge, large, small) = (text(MOST_KEPT), text(MOST_KEPT / 2), text(2));
        let old = [&b"O\0\x03n"[..], &huge, &small].concat();
        let new = [&b"N\0\x04"[..], &large, &large, b"u", &small].concat();
        let message = [&b"U\0\0\0\x09"[..], &old, &new].concat();
        for piece in [1, 7, 100_000] {
            let (kept, rest) = abridged(&message, piece).unwrap();
            let (large, small) = (Cell::Text(&large[TEXT_HEADER..]), Cell::Text(b"aa"));
            let expected = Message::Update {
                oid: 9,
                old: Some(Old {
                    full: true,
                    tuple: vec![Cell::Null, Cell::Omitted, small],
                }),
                new: vec![large, Cell::Omitted, Cell::Unchanged, small],
            };
            assert!(pgoutput::parse(&kept) == Ok(expected));
            assert_eq!(rest, b"next");
        }
    }

    #[test]
    fn a_value_that_outruns_its_message_is_refused() {
        assert!(abridged(b"I\0\0\0\x09N\0\x01t\x7f\0\0\0abc", 1).is_err());
    }
}
