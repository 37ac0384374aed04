//! Fuzzing without coverage, in an ordinary test binary. The broker includes this file too.

use std::{env, panic::catch_unwind};

use fastrand::Rng;

use super::Target;

/// Runs `FUZZ_INPUTS` changed seeds, drawn by `FUZZ_SEED`, through `FUZZ_TARGET` or through each.
#[allow(clippy::disallowed_methods, reason = "a failed input is kept for the repository")]
pub(super) fn run(targets: &[Target]) {
    let number = |name: &str, default: u64| {
        env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
    };
    let (count, seed) = (number("FUZZ_INPUTS", 1000), number("FUZZ_SEED", 1));
    let wanted = env::var("FUZZ_TARGET").ok();
    let mut failed = 0;
    for target in targets.iter().filter(|it| wanted.as_ref().is_none_or(|name| name == it.name)) {
        let (known, run, mut rng) = (target.known_inputs(), target.run, Rng::with_seed(seed));
        for nth in 0..count {
            let mut input = known[rng.usize(..known.len())].clone();
            for _ in 0..rng.u8(1..=4) {
                let other = &known[rng.usize(..known.len())];
                mutate(&mut input, other, &mut rng);
            }
            if catch_unwind(|| run(&input)).is_err() {
                let path = env::temp_dir().join(format!("{}-{seed}-{nth}", target.name));
                std::fs::write(&path, &input).expect("a writable folder");
                println!("that input is in {}", path.display());
                failed += 1;
            }
        }
        println!("{}: {count} inputs", target.name);
    }
    assert_eq!(failed, 0, "inputs have failed");
}

fn mutate(input: &mut Vec<u8>, other: &[u8], rng: &mut Rng) {
    if input.is_empty() || other.is_empty() {
        return input.push(rng.u8(..));
    }
    let at = rng.usize(..input.len());
    let span = at..input.len().min(at + (1 << rng.u8(..4)));
    // Most changes keep the length, or few inputs would get past the lengths within them.
    match rng.u8(..16) {
        0..3 => input[at] ^= 1 << rng.u8(..8),
        3..5 => input[at] = rng.u8(..),
        5..8 => input[at] = input[at].wrapping_add_signed(rng.i8(-2..=2)),
        8..13 => {
            let extremes = [(0, 0), (0xff, 0xff), (0x7f, 0xff), (0x80, 0)];
            let (sign, rest) = extremes[rng.usize(..extremes.len())];
            let sign_at = if rng.bool() { span.start } else { span.end - 1 };
            input[span].fill(rest);
            input[sign_at] = sign;
        }
        13 => drop(input.drain(span)),
        14 => {
            let piece = other[rng.usize(..other.len())..].iter().take(rng.usize(1..64));
            drop(input.splice(at..at, piece.copied()));
        }
        _ => *input = super::target::joined([std::mem::take(input), other.to_vec()]),
    }
}
