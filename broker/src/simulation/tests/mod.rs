mod log_model;
mod random;
