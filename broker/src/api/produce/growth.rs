//! Limits the memory that a produce takes beyond its frame, which is all that was reserved for it.
//!
//! A batch grows when its topic stores it with another codec, and a bad one turns into messages.

use corelane_protocol::{
    ErrorCode,
    batch::{Batch, Rejection},
};

const MAX_BYTES: usize = 64 << 20;
/// Little enough for each of a connection's requests in flight.
const HARMLESS_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Growth {
    bytes: usize,
}

impl Growth {
    /// Runs `validate` unless the request has grown too far. Producers retry that refusal.
    #[inline]
    pub(super) fn limit(
        &mut self,
        sent_bytes: usize,
        validate: impl FnOnce() -> Result<Batch, Rejection>,
    ) -> Result<Batch, Rejection> {
        if self.bytes > MAX_BYTES {
            return Err(ErrorCode::REQUEST_TIMED_OUT.into());
        }
        let outcome = validate();
        let kept_bytes = match &outcome {
            Ok(batch) => batch.header.size(),
            Err(rejection) => rejection.record_errors.iter().map(|(_, why)| why.len()).sum(),
        };
        self.bytes += kept_bytes.saturating_sub(sent_bytes);
        outcome
    }

    pub(super) fn is_large(&self) -> bool {
        self.bytes > HARMLESS_BYTES
    }
}

#[cfg(test)]
mod tests {
    use corelane_protocol::batch::BatchBuilder;

    use super::*;

    #[test]
    fn only_a_request_whose_batches_grow_is_cut_short() {
        let mut builder = BatchBuilder::new();
        builder.push(0, None, Some(&vec![0; 1 << 20][..]));
        let batch = builder.build();
        let accepted = |sent_bytes| {
            let mut growth = Growth::default();
            let outcomes = (0..100).map(|_| growth.limit(sent_bytes, || Ok(batch.clone())));
            (outcomes.filter(Result::is_ok).count(), growth.is_large())
        };
        assert_eq!(accepted(batch.header.size()), (100, false));
        assert_eq!(accepted(0), (64, true));
    }
}
