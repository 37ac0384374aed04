//! Limits on what clients may use: bytes, request time and connections.

mod entity;
mod gate;
mod meter;
mod rules;
mod throttle;

pub(crate) use self::{
    entity::{changes_of, describe_entity, filter_of, measure_key},
    gate::{Admission, Gate},
    meter::Meters,
    throttle::Throttle,
};
