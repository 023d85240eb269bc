#!/bin/bash
# cargo builds a crate with a build script, and runs it and its tests.
. ./common.sh

export CARGO_NET_OFFLINE=true
cargo init --name sum --vcs none
echo 'fn main() { println!("cargo:rustc-env=THREADS=8"); }' >build.rs
cat >src/main.rs <<'END'
fn sum() -> u32 {
    let count: u32 = env!("THREADS").parse().unwrap();
    let threads: Vec<_> = (1..=count).map(|n| std::thread::spawn(move || n * n)).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).sum()
}

fn main() {
    println!("{}", sum());
}

#[test]
fn copies_a_file() {
    std::fs::copy("Cargo.toml", "copy").unwrap();
    assert_eq!(std::fs::read("Cargo.toml").unwrap(), std::fs::read("copy").unwrap());
}
END
expect 204 cargo run --quiet
cargo test >log
holds log 'ok. 1 passed'
