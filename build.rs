fn main() {
    // These folders are embedded, and the compiler does not notice their changes.
    println!("cargo::rerun-if-changed=rules");
    println!("cargo::rerun-if-changed=themes");
}
