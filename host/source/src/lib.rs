//! Where LogMiner rows come from: Oracle and captures.
