//! A turn cannot make twogate run a program, and twogate forwards no secret. `real::isolation` and
//! `real::secrets` test what depends on a real sandbox.

mod denied_display;
mod programs;
pub mod secrets;
