fn main() {
    // The folder is built in whole, so a new file in it counts as a change.
    println!("cargo::rerun-if-changed=queries");
}
