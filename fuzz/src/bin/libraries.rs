#![no_main]

corelane_fuzz::engine!(corelane_fuzz::TARGETS);
