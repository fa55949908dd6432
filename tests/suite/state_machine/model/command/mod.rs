//! Direct tests of the functions in `model::command`.

mod driver;
mod plan;
mod release;
mod review;
mod turn;
