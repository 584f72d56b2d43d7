//! Gives each input to every decoder, since each must cope with the others' records too.
#![no_main]

#[path = "../tests/properties/checks.rs"]
mod checks;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    checks::protobuf(bytes);
    checks::delimited(bytes);
});
