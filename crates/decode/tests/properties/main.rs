//! Seeded damage to real records. `TRACELAKE_TEST_SEEDS` runs more, and `fuzz/` searches for longer.
#![cfg(test)]

mod checks;

use std::path::Path;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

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
    let folders = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/traces").read_dir().unwrap();
    let mut files: Vec<_> =
        folders.filter_map(|folder| std::fs::read(folder.unwrap().path().join(name)).ok()).collect();
    files.sort_by_key(|file| (file.len(), file.clone()));
    files.truncate(6);
    files
}

fn seeds(target: &str) -> Vec<Vec<u8>> {
    let mut paths: Vec<_> = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fuzz/seeds")
        .join(target)
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    paths.sort();
    paths.into_iter().map(|path| std::fs::read(path).unwrap()).collect()
}

fn holds_after_damage(originals: &[Vec<u8>], check: fn(&[u8])) {
    assert!(originals.len() > 1);
    originals.iter().for_each(|original| check(original));
    for seed in 0..std::env::var("TRACELAKE_TEST_SEEDS").map_or(400, |seeds| seeds.parse().unwrap()) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut bytes = originals.choose(&mut rng).unwrap().clone();
        for _ in 0..rng.random_range(1..4) {
            let start = rng.random_range(0..=bytes.len());
            let end = (start + rng.random_range(0..12)).min(bytes.len());
            match rng.random_range(0..4) {
                0 => drop(bytes.splice(start..end, SPLICES.choose(&mut rng).unwrap().iter().copied())),
                1 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
                // These keep a protobuf's lengths true.
                2 => bytes[start..end].fill(0),
                _ => bytes[start..end].iter_mut().take(1).for_each(|byte| *byte = rng.random()),
            }
        }
        assert!(std::panic::catch_unwind(|| check(&bytes)).is_ok(), "seed {seed}");
    }
}

#[test]
fn damaged_json_is_stored_soundly_or_refused() {
    let first_line = |file: Vec<u8>| file.split(|byte| *byte == b'\n').next().unwrap().to_vec();
    let single_records = recorded("traces.jsonl").into_iter().chain(seeds("message")).map(first_line);
    holds_after_damage(&single_records.chain(seeds("message")).collect::<Vec<_>>(), checks::message);
}

#[test]
fn damaged_protobuf_is_read_as_prost_reads_it() {
    holds_after_damage(&recorded("traces.pb"), checks::protobuf);
}

#[test]
fn damaged_tables_are_stored_soundly_or_refused() {
    holds_after_damage(&seeds("delimited"), checks::delimited);
}
