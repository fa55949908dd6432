//! Direct tests of the state that each event produces.

mod checkpoints;
mod checks;
mod conflicts;
mod fixes;
mod review;
mod stops;
mod turns;
mod usage;
mod work;
