//! LogMiner rows in, committed changes out.
