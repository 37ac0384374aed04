//! Record batches with every field open, so that a test can make a wrong one with a right checksum.

use bytes::{Buf, BufMut, Bytes};

use super::{Codec, now_ms};

pub const LOG_APPEND_TIME_BIT: i16 = 1 << 3;
pub const TRANSACTIONAL_BIT: i16 = 1 << 4;
pub const CONTROL_BIT: i16 = 1 << 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(Bytes, Option<Bytes>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub base_offset: i64,
    pub leader_epoch: i32,
    pub magic: i8,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
    pub body: Bytes,
}

impl Batch {
    pub fn of_records(records: &[Record]) -> Self {
        let base_timestamp = records[0].timestamp;
        let mut body = Vec::new();
        for record in records {
            record.encode(base_timestamp, &mut body);
        }
        Self {
            base_offset: 0,
            leader_epoch: -1,
            magic: 2,
            attributes: 0,
            last_offset_delta: records.len() as i32 - 1,
            base_timestamp,
            max_timestamp: records.iter().map(|record| record.timestamp).max().unwrap(),
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            record_count: records.len() as i32,
            body: body.into(),
        }
    }

    /// Records with these timestamps and values, and no keys.
    pub fn dated<V: AsRef<[u8]>>(records: impl IntoIterator<Item = (i64, V)>) -> Self {
        let records = (0..).zip(records).map(|(offset, (timestamp, value))| {
            let value = Some(Bytes::copy_from_slice(value.as_ref()));
            Record { offset, timestamp, value, ..Record::default() }
        });
        Self::of_records(&records.collect::<Vec<_>>())
    }

    /// Records with these values, dated now.
    pub fn of<V: AsRef<[u8]>>(values: impl IntoIterator<Item = V>) -> Self {
        let now = now_ms();
        Self::dated(values.into_iter().map(|value| (now, value)))
    }

    /// One record with a value of this length.
    pub fn filler(len: usize) -> Self {
        Self::of([vec![b'x'; len]])
    }

    pub fn compressed(self, codec: Codec) -> Self {
        let body = codec.compress(&self.body).into();
        Self { attributes: self.attributes | codec.bits(), body, ..self }
    }

    pub fn sent_by(self, producer_id: i64, producer_epoch: i16, base_sequence: i32) -> Self {
        Self { producer_id, producer_epoch, base_sequence, ..self }
    }

    pub fn codec(&self) -> Codec {
        Codec::of(self.attributes, &self.body)
    }

    pub fn size(&self) -> usize {
        61 + self.body.len()
    }

    pub fn next_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta) + 1
    }

    pub fn encode(&self) -> Bytes {
        let mut wire = Vec::with_capacity(self.size());
        wire.put_i64(self.base_offset);
        wire.put_i32(self.size() as i32 - 12);
        wire.put_i32(self.leader_epoch);
        wire.put_i8(self.magic);
        wire.put_u32(0);
        wire.put_i16(self.attributes);
        wire.put_i32(self.last_offset_delta);
        wire.put_i64(self.base_timestamp);
        wire.put_i64(self.max_timestamp);
        wire.put_i64(self.producer_id);
        wire.put_i16(self.producer_epoch);
        wire.put_i32(self.base_sequence);
        wire.put_i32(self.record_count);
        wire.put_slice(&self.body);
        let crc = crc32c::crc32c(&wire[21..]);
        wire[17..21].copy_from_slice(&crc.to_be_bytes());
        wire.into()
    }

    pub fn encode_with_bad_crc(&self) -> Bytes {
        let mut wire = self.encode().to_vec();
        wire[17] ^= 1;
        wire.into()
    }

    /// The whole batches in `wire`, each with its checksum verified. As in a fetch reply, part of
    /// another may follow them.
    pub fn decode_all(mut wire: Bytes) -> Vec<Self> {
        let mut batches = Vec::new();
        while wire.len() >= 12 {
            let (base_offset, length) = (wire.get_i64(), wire.get_i32() as usize);
            if wire.len() < length {
                break;
            }
            let mut rest = wire.split_to(length);
            let (leader_epoch, magic, crc) = (rest.get_i32(), rest.get_i8(), rest.get_u32());
            assert_eq!(crc, crc32c::crc32c(&rest), "checksum of the batch at {base_offset}");
            batches.push(Self {
                base_offset,
                leader_epoch,
                magic,
                attributes: rest.get_i16(),
                last_offset_delta: rest.get_i32(),
                base_timestamp: rest.get_i64(),
                max_timestamp: rest.get_i64(),
                producer_id: rest.get_i64(),
                producer_epoch: rest.get_i16(),
                base_sequence: rest.get_i32(),
                record_count: rest.get_i32(),
                body: rest,
            });
        }
        batches
    }

    pub fn records(&self) -> Vec<Record> {
        let mut body = Bytes::from(self.codec().decompress(&self.body));
        let records = (0..self.record_count).map(|_| Record::decode(self, &mut body)).collect();
        assert!(body.is_empty(), "bytes left in the batch at {}", self.base_offset);
        records
    }
}

impl Record {
    fn encode(&self, base_timestamp: i64, out: &mut Vec<u8>) {
        let mut fields = vec![0];
        put_varint(&mut fields, self.timestamp - base_timestamp);
        put_varint(&mut fields, self.offset);
        put_nullable(&mut fields, self.key.as_deref());
        put_nullable(&mut fields, self.value.as_deref());
        put_varint(&mut fields, self.headers.len() as i64);
        for (key, value) in &self.headers {
            put_nullable(&mut fields, Some(key));
            put_nullable(&mut fields, value.as_deref());
        }
        put_nullable(out, Some(&fields));
    }

    fn decode(batch: &Batch, body: &mut Bytes) -> Self {
        let fields = &mut get_nullable(body).unwrap();
        fields.advance(1);
        let created = batch.base_timestamp + get_varint(fields);
        let has_append_time = batch.attributes & LOG_APPEND_TIME_BIT != 0;
        Self {
            timestamp: if has_append_time { batch.max_timestamp } else { created },
            offset: batch.base_offset + get_varint(fields),
            key: get_nullable(fields),
            value: get_nullable(fields),
            headers: (0..get_varint(fields))
                .map(|_| (get_nullable(fields).unwrap(), get_nullable(fields)))
                .collect(),
        }
    }
}

/// The values of all records in `batches`, as text.
pub fn values(batches: &[Batch]) -> Vec<String> {
    let records = batches.iter().flat_map(Batch::records);
    records.map(|record| String::from_utf8(record.value.unwrap().into()).unwrap()).collect()
}

pub fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn get_varint(wire: &mut Bytes) -> i64 {
    let mut zigzag = 0;
    for shift in (0..64).step_by(7) {
        let byte = wire.get_u8();
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

fn put_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.put_slice(bytes.unwrap_or_default());
}

fn get_nullable(wire: &mut Bytes) -> Option<Bytes> {
    usize::try_from(get_varint(wire)).ok().map(|len| wire.split_to(len))
}
