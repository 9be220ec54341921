//! What programs can reach, and that none outlives its purpose. Every secret and socket here is a stand-in that
//! the test makes. Each test runs under every back end that works on this machine.

mod files;
mod lifetime;
mod machine;
mod reach;
mod starting;
