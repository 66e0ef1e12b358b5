//! Decodes the messages of pgoutput, protocol version 1 with text values.

use std::time::{Duration, SystemTime};

use super::Lsn;

/// PostgreSQL counts time from the year 2000.
pub(super) fn postgres_epoch() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(946_684_800)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    Begin {
        commit_lsn: Lsn,
        committed_at: SystemTime,
        xid: u32,
    },
    Commit {
        end_lsn: Lsn,
    },
    Relation {
        oid: u32,
        columns: Vec<RelationColumn>,
    },
    Insert {
        oid: u32,
        new: Tuple<'a>,
    },
    Update {
        oid: u32,
        old: Option<Old<'a>>,
        new: Tuple<'a>,
    },
    Delete {
        oid: u32,
        old: Old<'a>,
    },
    Truncate {
        oids: Vec<u32>,
    },
    /// An origin, a type or a logical message, none of which changes a row.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RelationColumn {
    /// In the database's encoding.
    pub name: Vec<u8>,
    pub in_identity: bool,
    pub type_oid: u32,
}

/// A row before its change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Old<'a> {
    /// When false, only the replica identity's columns are given, and the rest read as null.
    pub full: bool,
    pub tuple: Tuple<'a>,
}

pub type Tuple<'a> = Vec<Cell<'a>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell<'a> {
    Null,
    /// A TOASTed value that the update left alone.
    Unchanged,
    /// In the database's encoding.
    Text(&'a [u8]),
    /// Too large to keep, so nothing is known of it.
    Omitted,
}

/// Our own kind of cell, which the server never sends.
pub(super) const OMITTED: u8 = b'-';

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a message in the replication stream {0}")]
pub struct Malformed(&'static str);

const CUT_SHORT: Malformed = Malformed("is cut short");

pub fn parse(bytes: &[u8]) -> Result<Message<'_>, Malformed> {
    let mut reader = Cursor(bytes);
    let message = match reader.byte()? {
        b'B' => Message::Begin {
            commit_lsn: reader.lsn()?,
            committed_at: reader.time()?,
            xid: reader.u32()?,
        },
        b'C' => {
            let (_flags, _commit_lsn) = (reader.byte()?, reader.lsn()?);
            let (end_lsn, _committed_at) = (reader.lsn()?, reader.time()?);
            Message::Commit { end_lsn }
        }
        b'R' => reader.relation()?,
        b'I' => Message::Insert {
            oid: reader.u32()?,
            new: reader.new_row()?,
        },
        b'U' => Message::Update {
            oid: reader.u32()?,
            old: match reader.0.first() {
                Some(b'N') => None,
                _ => Some(reader.old_row()?),
            },
            new: reader.new_row()?,
        },
        b'D' => Message::Delete {
            oid: reader.u32()?,
            old: reader.old_row()?,
        },
        b'T' => {
            let (count, _options) = (reader.u32()?, reader.byte()?);
            let oids = (0..count).map(|_| reader.u32()).collect::<Result<_, _>>()?;
            Message::Truncate { oids }
        }
        b'O' | b'Y' | b'M' => return Ok(Message::Other),
        _ => return Err(Malformed("is of an unknown kind")),
    };
    match reader.0 {
        [] => Ok(message),
        _ => Err(Malformed("is longer than its content")),
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*array)
    }

    fn byte(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    fn count(&mut self) -> Result<usize, Malformed> {
        self.array().map(u16::from_be_bytes).map(usize::from)
    }

    fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    fn lsn(&mut self) -> Result<Lsn, Malformed> {
        self.array().map(u64::from_be_bytes).map(Lsn)
    }

    fn time(&mut self) -> Result<SystemTime, Malformed> {
        let microseconds = i64::from_be_bytes(self.array()?);
        let distance = Duration::from_micros(microseconds.unsigned_abs());
        let time = match microseconds {
            0.. => postgres_epoch().checked_add(distance),
            _ => postgres_epoch().checked_sub(distance),
        };
        time.ok_or(Malformed("has an impossible time"))
    }

    fn text(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(CUT_SHORT)
    }

    fn name(&mut self) -> Result<&'a [u8], Malformed> {
        let name = self.text(memchr::memchr(0, self.0).ok_or(CUT_SHORT)?)?;
        self.byte().map(|_terminator| name)
    }

    fn relation(&mut self) -> Result<Message<'a>, Malformed> {
        let oid = self.u32()?;
        let (_schema, _table, _identity) = (self.name()?, self.name()?, self.byte()?);
        let columns = (0..self.count()?).map(|_| {
            let column = RelationColumn {
                in_identity: self.byte()? & 1 == 1,
                name: self.name()?.to_owned(),
                type_oid: self.u32()?,
            };
            self.u32().map(|_type_modifier| column)
        });
        let columns = columns.collect::<Result<_, _>>()?;
        Ok(Message::Relation { oid, columns })
    }

    fn new_row(&mut self) -> Result<Tuple<'a>, Malformed> {
        match self.byte()? {
            b'N' => self.tuple(),
            _ => Err(Malformed("lacks its new row")),
        }
    }

    fn old_row(&mut self) -> Result<Old<'a>, Malformed> {
        let full = match self.byte()? {
            b'O' => true,
            b'K' => false,
            _ => return Err(Malformed("lacks its old row")),
        };
        self.tuple().map(|tuple| Old { full, tuple })
    }

    fn tuple(&mut self) -> Result<Tuple<'a>, Malformed> {
        let count = self.count()?;
        let mut tuple = Vec::with_capacity(count.min(self.0.len()));
        for _ in 0..count {
            tuple.push(match self.byte()? {
                b'n' => Cell::Null,
                b'u' => Cell::Unchanged,
                OMITTED => Cell::Omitted,
                b't' => {
                    let length = self.u32()? as usize;
                    Cell::Text(self.text(length)?)
                }
                _ => return Err(Malformed("has a value that is not text")),
            });
        }
        Ok(tuple)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const BEGIN: &[u8] = b"B\0\0\0\x01\0\0\0\x02\0\0\0\0\0\x0f\x42\x40\0\0\0\x07";
    const RELATION: &[u8] =
        b"R\0\0\0\x09public\0t\0d\0\x02\x01id\0\0\0\0\x17\xff\xff\xff\xff\0at\0\0\0\0\x19\0\0\0\0";
    const UPDATE: &[u8] = b"U\0\0\0\x09O\0\x02t\0\0\0\x02\xc3\xa9nN\0\x02ut\0\0\0\0";
    const SAMPLES: &[&[u8]] = &[
        BEGIN,
        RELATION,
        UPDATE,
        b"C\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\0",
        b"I\0\0\0\x09N\0\x01t\0\0\0\x01a",
        b"D\0\0\0\x09K\0\x01n",
        b"T\0\0\0\x02\0\0\0\0\x09\0\0\0\x0a",
    ];

    #[test]
    fn fields_are_read_in_order() {
        let committed_at = postgres_epoch() + Duration::from_secs(1);
        let begin = Message::Begin {
            commit_lsn: Lsn(1 << 32 | 2),
            committed_at,
            xid: 7,
        };
        assert_eq!(parse(BEGIN), Ok(begin));
        let columns = [("id", true, 23), ("at", false, 25)].map(|(name, in_identity, type_oid)| {
            RelationColumn {
                name: name.into(),
                in_identity,
                type_oid,
            }
        });
        assert_eq!(
            parse(RELATION),
            Ok(Message::Relation {
                oid: 9,
                columns: columns.to_vec()
            })
        );
        let old = Some(Old {
            full: true,
            tuple: vec![Cell::Text("é".as_bytes()), Cell::Null],
        });
        let new = vec![Cell::Unchanged, Cell::Text(b"")];
        assert_eq!(parse(UPDATE), Ok(Message::Update { oid: 9, old, new }));
    }

    #[test]
    fn only_the_whole_message_is_taken() {
        for sample in SAMPLES {
            assert!(parse(sample).is_ok());
            assert!(parse(&[sample, &b"n"[..]].concat()).is_err());
            for length in 0..sample.len() {
                assert_eq!(parse(&sample[..length]), Err(CUT_SHORT));
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn damage_is_refused_or_gives_a_message_that_ends_exactly(
            sample in prop::sample::select(SAMPLES),
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        ) {
            let mut bytes = sample.to_vec();
            for (position, byte) in damage {
                *position.get_mut(&mut bytes) = byte;
            }
            if parse(&bytes).is_ok_and(|message| message != Message::Other) {
                prop_assert!(parse(&bytes[..bytes.len() - 1]).is_err());
            }
        }
    }
}
