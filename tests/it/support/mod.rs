//! Stand-ins for everything outside bib. The tests and the examples share them, and each uses only a part.
#![allow(dead_code, unused_imports)]

pub mod agent;
