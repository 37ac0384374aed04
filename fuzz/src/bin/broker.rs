#![no_main]

corelane_fuzz::engine!(corelane::fuzzing::TARGETS);
