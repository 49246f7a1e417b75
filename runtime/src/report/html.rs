//! Text and numbers as they appear in the page.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

/// Text that stays text, in an element or a quoted attribute.
pub(super) struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut rest = self.0;
        while let Some(at) = rest.find(['<', '>', '&', '"', '\'', '\0']) {
            write!(f, "{}&#{};", &rest[..at], rest.as_bytes()[at])?;
            rest = &rest[at + 1..];
        }
        f.write_str(rest)
    }
}

/// `12,345`
pub(super) fn count(number: impl Display) -> String {
    let mut digits = number.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// `1 call`, `12,345 calls`
pub(super) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub(super) fn size(bytes: u64) -> String {
    scaled(bytes as f64, ["B", "kB", "MB", "GB"])
}

pub(super) fn time(duration: Duration) -> String {
    scaled(duration.as_secs_f64() * 1e6, ["µs", "ms", "s"])
}

/// Three digits at most, where the units go far enough.
fn scaled<const N: usize>(mut amount: f64, units: [&str; N]) -> String {
    let mut unit = 0;
    while amount >= 999.5 && unit + 1 < N {
        (amount, unit) = (amount / 1000.0, unit + 1);
    }
    let decimals = usize::from(unit > 0 && amount < 99.95);
    format!("{amount:.decimals$} {}", units[unit])
}
