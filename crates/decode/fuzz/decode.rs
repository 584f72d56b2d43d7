//! Gives each input to every decoder, since each must cope with the others' records too.
#![no_main]

#[path = "../tests/properties/checks/mod.rs"]
mod checks;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut seen = checks::Seen::new();
    checks::protobuf(bytes, &mut seen);
    checks::delimited(bytes, &mut seen);
});
