//! What an operator does at night: looking at a pipeline, trying a change, and putting it in.

mod defaults;
mod edges;
