//! Records that compress as real ones do: made-up events of a web shop, in JSON.

use std::io::Write;

use fastrand::Rng;

const PLACE_PREFIX: &str = "{\"place\":";
const ENDING: &[u8] = b"\"}";
const KINDS: [&str; 6] = ["page_view", "search", "add_to_cart", "click", "checkout", "sign_in"];
const COUNTRIES: [&str; 8] = ["US", "DE", "GB", "IN", "BR", "FR", "JP", "CA"];
const AGENTS: [&str; 4] = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/131.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_6 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
    "Mozilla/5.0 (Linux; Android 14; K) AppleWebKit/537.36 Chrome/130.0.0.0 Mobile Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
];
const WORDS: &str = "the and for with black new set large cotton white steel pack blue small \
    kitchen wireless leather garden light table cable winter bottle running shoes cover glass \
    wooden travel charger green outdoor chair kids storage lamp jacket portable coffee desk \
    waterproof classic mini holder organic frame speaker towel adjustable ceramic backpack";

/// An event of exactly `len` bytes, which says that it is at `place` in its batch.
pub fn event(random: &mut Rng, place: usize, len: usize) -> Vec<u8> {
    let words: Vec<_> = WORDS.split(' ').collect();
    let mut text = Vec::new();
    let written = write!(
        text,
        "{PLACE_PREFIX}{place},\"id\":\"{:032x}\",\"time\":{},\"kind\":\"{}\",\"user\":{},\
         \"address\":\"10.{}.{}.{}\",\"country\":\"{}\",\"url\":\"/products/{}/{}\",\
         \"cents\":{},\"agent\":\"{}\",\"title\":\"",
        random.u128(..),
        1_750_000_000_000 + 3 * place as u64 + random.u64(..3),
        skewed(random, &KINDS),
        random.u32(..1_000_000),
        random.u8(..),
        random.u8(..),
        random.u8(..),
        skewed(random, &COUNTRIES),
        skewed(random, &words),
        random.u32(..100_000),
        random.u32(..20_000),
        skewed(random, &AGENTS),
    );
    written.expect("writing to memory cannot fail");
    while text.len() < len {
        text.extend(skewed(random, &words).bytes().chain([b' ']));
    }
    text.truncate(len - ENDING.len());
    text.extend(ENDING);
    text
}

/// The place in its batch that an event claims; `None` if `value` is no event.
pub fn place(value: &[u8]) -> Option<u64> {
    let rest = value.strip_prefix(PLACE_PREFIX.as_bytes())?;
    str::from_utf8(rest.split(|&byte| byte == b',').next()?).ok()?.parse().ok()
}

/// Favours the first choices.
fn skewed<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len()).min(random.usize(..choices.len()))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_json_of_the_length_asked_for_and_knows_its_place() {
        let event = event(&mut Rng::with_seed(1), 73, 500);
        let json: serde_json::Value = serde_json::from_slice(&event).unwrap();
        assert_eq!((event.len(), json["place"].as_u64(), place(&event)), (500, Some(73), Some(73)));
    }
}
