//! The buffer that frames are written into.

use bytes::{Bytes, BytesMut};

use super::{Format, Wire};

/// Room that is made before each frame, so that a small one never grows the buffer piecemeal.
const FRAME_ROOM_BYTES: usize = 256;
const CHUNK_BYTES: usize = 4 << 10;
/// A buffer that has grown past this is given away, so that an idle connection holds little.
const KEPT_BYTES: usize = 64 << 10;

/// Collects any number of frames, and reuses its memory once what it gave out has been dropped.
#[derive(Debug, Default)]
pub struct Encoder {
    bytes: BytesMut,
    gaps: Vec<Gap>,
    gap_bytes: usize,
}

/// The sender must insert `len` bytes before index `at` of the encoded bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub at: usize,
    pub len: usize,
}

impl Encoder {
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes held, gaps not counted.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn as_slice(&self) -> &[u8] {
        &self.bytes
    }

    /// Forgets what was encoded, and keeps the memory unless it is large.
    #[inline]
    pub fn clear(&mut self) {
        match self.bytes.len() > KEPT_BYTES || !self.gaps.is_empty() {
            true => *self = Self::new(),
            false => self.bytes.clear(),
        }
    }

    /// Gives all that was encoded, with its gaps in order (none is empty), and starts afresh.
    #[inline]
    pub fn take(&mut self) -> (Bytes, Vec<Gap>) {
        let bytes = match self.bytes.len() > KEPT_BYTES {
            true => std::mem::take(&mut self.bytes),
            false => self.bytes.split(),
        };
        self.gap_bytes = 0;
        (bytes.freeze(), std::mem::take(&mut self.gaps))
    }

    /// Puts the size of what `write` adds, gaps included, in front of it.
    #[inline]
    pub(crate) fn frame(&mut self, write: impl FnOnce(&mut Self)) {
        if self.bytes.capacity() - self.len() < FRAME_ROOM_BYTES {
            self.bytes.reserve(CHUNK_BYTES);
        }
        self.put([0; 4]);
        let (start, earlier_gap_bytes) = (self.len(), self.gap_bytes);
        write(self);
        let size = self.len() - start + self.gap_bytes - earlier_gap_bytes;
        let size = i32::try_from(size).expect("a frame is limited to 2 GiB before it is encoded");
        self.bytes[start - 4..start].copy_from_slice(&size.to_be_bytes());
    }

    #[inline(always)]
    pub(crate) fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.bytes.extend_from_slice(&bytes);
    }

    #[inline]
    pub(crate) fn put_slice(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub(crate) fn gap(&mut self, len: usize) {
        if len > 0 {
            self.gaps.push(Gap { at: self.len(), len });
            self.gap_bytes += len;
        }
    }

    #[inline]
    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.put([value as u8 | 0x80]);
            value >>= 7;
        }
        self.put([value as u8]);
    }

    /// The length of an array or of bytes; `None` for null.
    #[inline]
    pub(crate) fn length(&mut self, len: Option<usize>, format: Format) {
        match format.flexible {
            true => self.varint(len.map_or(0, |len| len + 1)),
            false => self.put(len.map_or(-1, |len| len as i32).to_be_bytes()),
        }
    }

    #[inline]
    pub(crate) fn string(&mut self, text: Option<&str>, format: Format) {
        let text = text.map(|text| &text.as_bytes()[..text.floor_char_boundary(i16::MAX as usize)]);
        match format.flexible {
            true => self.length(text.map(<[u8]>::len), format),
            false => self.put(text.map_or(-1, |text| text.len() as i16).to_be_bytes()),
        }
        self.put_slice(text.unwrap_or_default());
    }

    #[cold]
    pub(crate) fn tagged_field(&mut self, tag: usize, value: &dyn Wire, format: Format) {
        let mut field = Self::new();
        value.write(&mut field, format);
        self.varint(tag);
        self.varint(field.len());
        self.put_slice(&field.bytes);
    }
}
