//! A model of an Oracle database that renders LogMiner's rows.
