//! The agent's process in the tests. It is an example so that `cargo test` builds it and `bib` does not hold it.

#[allow(dead_code)]
#[path = "../tests/it/support/agent/puppet.rs"]
mod puppet;

fn main() -> std::io::Result<()> {
    puppet::obey()
}
