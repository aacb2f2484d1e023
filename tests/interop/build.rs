//! Compiles the C side of the tests, which uses POSIX threads.

fn main() {
    println!("cargo::rerun-if-changed=hosts");
    if std::env::var_os("CARGO_CFG_UNIX").is_some() {
        cc::Build::new()
            .files(["gpu_driver.c", "pool_host.c", "arrow_party.c"].map(|it| format!("hosts/{it}")))
            .std("c11")
            .compile("hosts");
    }
}
