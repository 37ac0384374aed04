//! Zstandard: one frame, or several in a row.

use std::cell::RefCell;

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{self, CCtx, DCtx, DParameter, InBuffer, OutBuffer, ResetDirective};

use super::window::{PIECE_BYTES, Window};
use super::{BatchError, Compression};

const BAD: BatchError = BatchError::BadCompression(Compression::Zstd);

/// Streaming allocates the history that a frame asks for, whatever the frame holds. Levels up to 19
/// ask for no more than this.
const STREAMED_HISTORY_LOG: u32 = 23;
/// Consumers refuse frames that ask for more.
const MAX_HISTORY_LOG: u8 = 27;
const KEPT_COMPRESSOR_BYTES: usize = 8 << 20;

thread_local! {
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(decompressor());
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
}

fn decompressor() -> DCtx<'static> {
    let mut context = DCtx::create();
    context
        .set_parameter(DParameter::WindowLogMax(STREAMED_HISTORY_LOG))
        .expect("the limit is within zstd's range");
    context
}

pub(super) fn inflate(mut body: &[u8], window: &mut Window<'_>) -> Result<(), BatchError> {
    DECOMPRESSOR.with_borrow_mut(|context| {
        while !body.is_empty() {
            let len = zstd_safe::find_frame_compressed_size(body).map_err(|_| BAD)?;
            inflate_frame(context, body.split_off(..len).ok_or(BAD)?, window)?;
        }
        Ok(())
    })
}

fn inflate_frame(
    context: &mut DCtx<'_>,
    frame: &[u8],
    window: &mut Window<'_>,
) -> Result<(), BatchError> {
    context.reset(ResetDirective::SessionOnly).map_err(|_| BAD)?;
    let mut input = InBuffer::around(frame);
    loop {
        let mut output = OutBuffer::around(window.room(PIECE_BYTES));
        let outcome = context.decompress_stream(&mut output, &mut input);
        let len = output.pos();
        match outcome {
            Ok(0) => return window.commit(len),
            Ok(_) if len == 0 && input.pos() == frame.len() => return Err(BAD),
            Ok(_) => window.commit(len)?,
            Err(code) if is(code, ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge) => {
                return inflate_in_one_piece(context, frame, window);
            }
            Err(_) => return Err(BAD),
        }
    }
}

/// Uses the output as the history, so memory follows what the frame really holds.
#[cold]
fn inflate_in_one_piece(
    context: &mut DCtx<'_>,
    frame: &[u8],
    window: &mut Window<'_>,
) -> Result<(), BatchError> {
    const SINGLE_SEGMENT_FLAG: u8 = 0x20;
    if let [_, _, _, _, flags, history, ..] = *frame
        && flags & SINGLE_SEGMENT_FLAG == 0
        && history > (MAX_HISTORY_LOG - 10) << 3
    {
        return Err(BAD);
    }
    if let Ok(Some(claimed)) = zstd_safe::get_frame_content_size(frame) {
        window.ensure_allowed(usize::try_from(claimed).unwrap_or(usize::MAX))?;
    }
    let mut room = PIECE_BYTES;
    loop {
        context.reset(ResetDirective::SessionOnly).map_err(|_| BAD)?;
        match context.decompress(window.room(room), frame) {
            Ok(len) => return window.commit(len),
            Err(code) if is(code, ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall) => {
                window.ensure_allowed(room + 1)?;
                room = window.allowance().min(room * 2);
            }
            Err(_) => return Err(BAD),
        }
    }
}

fn is(code: zstd_safe::ErrorCode, error: ZSTD_ErrorCode) -> bool {
    code.wrapping_neg() == error as usize
}

pub(super) fn compress(records: &[u8], level: i32) -> Vec<u8> {
    let mut out = Vec::with_capacity(zstd_safe::compress_bound(records.len()));
    COMPRESSOR.with_borrow_mut(|context| {
        context.compress(&mut out, records, level).expect("the output has room for the worst case");
        if context.sizeof() > KEPT_COMPRESSOR_BYTES {
            *context = CCtx::create();
        }
    });
    out.shrink_to_fit();
    out
}
