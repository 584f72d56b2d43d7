//! Seeded damage to real records. `TRACELAKE_TEST_SEEDS` runs more, and `fuzz/` searches for longer.
#![cfg(test)]

mod checks;
mod logs;
mod requests;
mod respell;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use prost::Message;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::checks::{Case, Seen};

const SPLICES: &[&[u8]] = &[
    b"",
    b"\"",
    b"\\",
    b"\\ud800",
    b",",
    b";",
    b"\n",
    b"{",
    b"}",
    b"[",
    b"]",
    b"null",
    b"-1",
    b"1e308",
    b"1e999",
    b"9223372036854775807",
    b"18446744073709551616",
    b"\xff",
    b"\xc3",
    b"\x00",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
];

/// The recorded traces that are small enough to decode many times.
fn recorded(name: &str) -> Vec<Vec<u8>> {
    let folders = Path::new("../../fixtures/traces").read_dir().unwrap();
    let mut files: Vec<_> =
        folders.filter_map(|folder| std::fs::read(folder.unwrap().path().join(name)).ok()).collect();
    files.sort_by_key(|file| (file.len(), file.clone()));
    files.truncate(6);
    files
}

fn seeds(target: &str) -> Vec<Vec<u8>> {
    let mut paths: Vec<_> =
        Path::new("fuzz/seeds").join(target).read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().map(|path| std::fs::read(path).unwrap()).collect()
}

fn for_each_seed(mut check: impl FnMut(&mut ChaCha8Rng)) {
    for seed in 0..std::env::var("TRACELAKE_TEST_SEEDS").map_or(400, |seeds| seeds.parse().unwrap()) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        assert!(catch_unwind(AssertUnwindSafe(|| check(&mut rng))).is_ok(), "seed {seed}");
    }
}

fn damage(bytes: &mut Vec<u8>, rng: &mut ChaCha8Rng) {
    for _ in 0..rng.random_range(1..4) {
        let start = rng.random_range(0..=bytes.len());
        let end = (start + rng.random_range(0..12)).min(bytes.len());
        match rng.random_range(0..4) {
            0 => drop(bytes.splice(start..end, SPLICES.choose(rng).unwrap().iter().copied())),
            1 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
            // These keep a protobuf's lengths true.
            2 => bytes[start..end].fill(0),
            _ => bytes[start..end].iter_mut().take(1).for_each(|byte| *byte = rng.random()),
        }
    }
}

/// Gives the cases that the damaged records met. The originals do not count towards them.
fn holds_after_damage(originals: &[Vec<u8>], check: fn(&[u8], &mut Seen)) -> Seen {
    assert!(originals.len() > 1);
    originals.iter().for_each(|original| check(original, &mut Seen::new()));
    let mut seen = Seen::new();
    for_each_seed(|rng| {
        let mut bytes = originals.choose(rng).unwrap().clone();
        damage(&mut bytes, rng);
        check(&bytes, &mut seen);
    });
    seen
}

fn assert_met(seen: &Seen, cases: &[Case]) {
    for case in cases {
        assert!(seen.contains(case), "the run never met {case:?}, only {seen:?}");
    }
    assert!(!seen.contains(&Case::Unchecked), "a record of an ordinary size was refused as too large");
}

#[test]
fn damaged_json_is_stored_soundly_or_refused() {
    let first_line = |file: Vec<u8>| file.split(|byte| *byte == b'\n').next().unwrap().to_vec();
    let single_records = recorded("traces.jsonl").into_iter().chain(seeds("message")).map(first_line);
    let seen = holds_after_damage(&single_records.chain(seeds("message")).collect::<Vec<_>>(), checks::message);
    assert_met(&seen, &[Case::Span, Case::SpanWithoutText, Case::Score, Case::IgnoredLog]);
    assert_met(&seen, &[Case::Refusal, Case::PartlyRefused, Case::Empty]);
}

#[test]
fn damaged_protobuf_is_read_as_prost_reads_it() {
    let seen = holds_after_damage(&recorded("traces.pb"), checks::protobuf);
    assert_met(&seen, &[Case::Span, Case::SpanWithoutText, Case::Refusal, Case::PartlyRefused]);
    assert_met(&seen, &[Case::Compared, Case::ComparedAfterRepair, Case::RefusedByBoth]);
}

/// The recorded traces leave many fields unset, and their encoders all write in the same way.
#[test]
fn every_field_in_any_spelling_is_read_as_prost_reads_it() {
    let mut seen = Seen::new();
    for_each_seed(|rng| {
        let plain = requests::traces(rng).encode_to_vec();
        let mut bytes = respell::validly(&plain, &checks::wire::REQUEST, rng);
        match rng.random_range(0..6) {
            0 => damage(&mut bytes, rng),
            1 | 2 => bytes = respell::with_faults(&plain, &checks::wire::REQUEST, rng),
            _ => {}
        }
        checks::reference::assert_agrees(&bytes, &mut seen);
    });
    assert_met(&seen, &[Case::ComparedNonCanonical, Case::ComparedAfterRepair, Case::RefusedByBoth]);
}

#[test]
fn damaged_tables_are_stored_soundly_or_refused() {
    let seen = holds_after_damage(&seeds("delimited"), checks::delimited);
    assert_met(&seen, &[Case::Span, Case::SpanWithoutText, Case::Score, Case::Empty]);
    assert_met(&seen, &[Case::Refusal, Case::RefusedHeader]);
}
