//! The engine's contract, and one test for each of Unicorn's faults that the engine works around.

mod budget;
mod code;
mod faults;
mod floats;
mod guest;
mod probes;
