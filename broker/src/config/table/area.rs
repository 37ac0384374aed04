//! The broker settings of one feature, which have a file and a struct of their own.

use crate::config::setting::{Reason, Setting};

pub(in crate::config) struct Area {
    pub title: &'static str,
    pub settings: &'static [Setting],
    /// Keys that start with one of these are kept as given, for the feature to check.
    pub prefixes: &'static [&'static str],
    /// Kafka's keys for the feature that Corelane does not read, as in `ignored.rs`.
    pub ignored: &'static [(Reason, &'static str)],
}

/// Rows are as in `broker.rs`. The file also declares `IGNORED`. An area without fields names no struct.
macro_rules! area {
    ($struct:ident, $title:literal, prefixes [$($prefix:literal),*]; $(
        $(#[doc = $doc:literal])+
        $name:literal: $kind:expr $(, default $default:literal)? $(=> $field:ident: $type:ty)?;
    )*) => {
        #[derive(Clone, Debug)]
        pub(crate) struct $struct {
            $($(pub $field: $type,)?)*
        }

        impl $struct {
            pub(in crate::config) fn read(values: &$crate::config::values::Values) -> Self {
                Self { $($($field: $crate::config::values::Field::read($name, values.get($name)),)?)* }
            }
        }

        area! {
            $title, prefixes [$($prefix),*];
            $($(#[doc = $doc])+ $name: $kind $(, default $default)?;)*
        }
    };

    ($title:literal, prefixes [$($prefix:literal),*]; $(
        $(#[doc = $doc:literal])+
        $name:literal: $kind:expr $(, default $default:literal)?;
    )*) => {
        pub(super) const AREA: super::area::Area = super::area::Area {
            title: $title,
            settings: &[$(
                $crate::config::setting::Setting::new($name, $kind)$(.or($default))?.doc(concat!($($doc),+)),
            )*],
            prefixes: &[$($prefix),*],
            ignored: IGNORED,
        };
    };
}
pub(super) use area;
