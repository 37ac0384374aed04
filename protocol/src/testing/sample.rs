//! Random values for every type that a field can have.

use bytes::Bytes;
use fastrand::Rng;

use crate::codec::Format;
use crate::{ErrorCode, Float, Records, Str, Uuid};

pub(crate) trait Sample {
    fn sample(sampler: &mut Sampler) -> Self;

    /// Compares the defaults of each struct within this type with the oracle's.
    fn check_defaults() {}
}

pub(crate) struct Sampler {
    random: Rng,
    /// If set, untagged fields that this version lacks keep their defaults, and nothing is null.
    pub only: Option<Format>,
}

impl Sampler {
    pub fn new(seed: u64, only: Option<Format>) -> Self {
        Self { random: Rng::with_seed(seed), only }
    }

    pub fn sample<T: Sample>(&mut self) -> T {
        T::sample(self)
    }

    pub fn sample_or<T: Sample>(&mut self, seldom: T) -> T {
        if self.random.u8(..5) == 0 { seldom } else { self.sample() }
    }

    /// Now and then long enough for a length of two bytes.
    fn text(&mut self) -> String {
        let len = if self.random.u8(..16) == 0 { 130 } else { self.random.usize(..8) };
        (0..len).map(|_| self.random.alphabetic()).collect()
    }
}

macro_rules! samples {
    ($sampler:ident; $($type:ty: $value:expr;)*) => {$(
        impl Sample for $type {
            fn sample($sampler: &mut Sampler) -> Self {
                $value
            }
        }
    )*};
}

samples! { sampler;
    bool: sampler.random.bool();
    i8: sampler.random.i8(..);
    i16: sampler.random.i16(..);
    u16: sampler.random.u16(..);
    i32: sampler.random.i32(..);
    i64: sampler.random.i64(..);
    Float: Float(sampler.random.f64() * 1e9);
    ErrorCode: ErrorCode(sampler.sample());
    Uuid: Uuid(sampler.random.u128(..).to_be_bytes());
    Str: sampler.text().into();
    Bytes: sampler.text().into();
    Records: Records::Inline(sampler.sample());
}

impl<T: Sample> Sample for Option<T> {
    fn sample(sampler: &mut Sampler) -> Self {
        (sampler.only.is_some() || sampler.random.u8(..5) > 0).then(|| sampler.sample())
    }

    fn check_defaults() {
        T::check_defaults();
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(sampler: &mut Sampler) -> Self {
        let len = sampler.random.usize(..5).div_ceil(2);
        (0..len).map(|_| sampler.sample()).collect()
    }

    fn check_defaults() {
        T::check_defaults();
    }
}
