//! The WebAssembly sandbox for orefine's plugins.
