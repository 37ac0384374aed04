//! The macros that messages are declared with.

/// Declares structs with their wire form.
///
/// ```text
/// layout! {
///     struct ExampleResponse {
///         id: i32,                            // in every version
///         epoch: i32 [7..] = -1,              // from version 7; -1 before, and by default
///         rack: Option<Str>,                  // nullable
///         name: Option<Str> [0.., null 12..], // nullable from version 12
///     } tagged {
///         0 => leader: Leader [10..],         // sent only if it differs from its default
///     }
/// }
/// ```
macro_rules! layout {
    ($(
        $(#[$doc:meta])*
        struct $name:ident {$(
            $(#[$field_doc:meta])*
            $field:ident: $type:ty $([$versions:pat $(, null $nullable:pat)?])? $(= $default:expr)?,
        )*} $(tagged {$(
            $tag:literal => $tagged:ident: $tagged_type:ty [$tagged_versions:pat] $(= $tagged_default:expr)?,
        )*})?
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
            $($(pub $tagged: $tagged_type,)*)?
        }

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self {
                    $($field: $crate::codec::layout!(@default $type $(, $default)?),)*
                    $($($tagged: $crate::codec::layout!(@default $tagged_type $(, $tagged_default)?),)*)?
                }
            }
        }

        impl $crate::codec::Wire for $name {
            fn read(reader: &mut $crate::codec::Reader<'_>) -> Result<Self, $crate::DecodeError> {
                let format = reader.format;
                #[allow(unused_mut)]
                let mut value = Self {
                    $($field: match $crate::codec::layout!(@has format $(, $versions)?) {
                        true => $crate::codec::layout!(@read reader, format $($(, $nullable)?)?)?,
                        false => $crate::codec::layout!(@default $type $(, $default)?),
                    },)*
                    $($($tagged: $crate::codec::layout!(@default $tagged_type $(, $tagged_default)?),)*)?
                };
                if format.flexible {
                    reader.tagged_fields(|tag, _field| {
                        match (tag, format.version) {
                            $($(($tag, $tagged_versions) => value.$tagged = $crate::codec::Wire::read(_field)?,)*)?
                            _ => {}
                        }
                        Ok(())
                    })?;
                }
                Ok(value)
            }

            fn set_throttle_time(&mut self, _ms: i32) {
                $($crate::codec::layout!(@throttle $field, self.$field, _ms);)*
            }

            fn write(&self, out: &mut $crate::Encoder, format: $crate::codec::Format) {
                $(if $crate::codec::layout!(@has format $(, $versions)?) {
                    $crate::codec::layout!(@write &self.$field, out, format $($(, $nullable)?)?);
                })*
                if format.flexible {
                    $($(let $tagged = $crate::codec::layout!(@has format, $tagged_versions)
                        && self.$tagged != $crate::codec::layout!(@default $tagged_type $(, $tagged_default)?);)*)?
                    out.put([0 $($(+ u8::from($tagged))*)?]);
                    $($(if $tagged {
                        out.tagged_field($tag, &self.$tagged, format);
                    })*)?
                }
            }
        }
    )*};

    (@default $type:ty) => { <$type>::default() };
    (@default $type:ty, $default:expr) => { $default };

    (@throttle throttle_time_ms, $place:expr, $ms:ident) => { $place = $ms };
    (@throttle $other:ident, $place:expr, $ms:ident) => {};

    (@has $format:ident) => { true };
    (@has $format:ident, $versions:pat) => { matches!($format.version, $versions) };

    (@read $reader:ident, $format:ident) => { $crate::codec::Wire::read($reader) };
    (@read $reader:ident, $format:ident, $nullable:pat) => {
        match $format.version {
            $nullable => $crate::codec::Wire::read($reader),
            _ => $crate::codec::read_present($reader),
        }
    };

    (@write $value:expr, $out:ident, $format:ident) => { $crate::codec::Wire::write($value, $out, $format) };
    (@write $value:expr, $out:ident, $format:ident, $nullable:pat) => {
        match $format.version {
            $nullable => $crate::codec::Wire::write($value, $out, $format),
            _ => $crate::codec::write_present($value, $out, $format),
        }
    };
}

/// As `layout!`, for one request or response, after the name of its schema. The structs get what
/// their tests need.
macro_rules! schema {
    ($schema:ident: $(
        $(#[$doc:meta])*
        struct $name:ident {$(
            $(#[$field_doc:meta])*
            $field:ident: $type:ty $([$versions:pat $(, null $nullable:pat)?])? $(= $default:expr)?,
        )*} $(tagged {$(
            $tag:literal => $tagged:ident: $tagged_type:ty [$tagged_versions:pat] $(= $tagged_default:expr)?,
        )*})?
    )*) => {$(
        $crate::codec::layout! {
            $(#[$doc])*
            struct $name {$(
                $(#[$field_doc])*
                $field: $type $([$versions $(, null $nullable)?])? $(= $default)?,
            )*} $(tagged {$(
                $tag => $tagged: $tagged_type [$tagged_versions] $(= $tagged_default)?,
            )*})?
        }

        #[cfg(test)]
        impl $crate::testing::Sample for $name {
            fn sample(sampler: &mut $crate::testing::Sampler) -> Self {
                Self {
                    $($field: match sampler.only.is_none_or(|_format| $crate::codec::layout!(@has _format $(, $versions)?)) {
                        true => sampler.sample(),
                        false => $crate::codec::layout!(@default $type $(, $default)?),
                    },)*
                    $($($tagged: sampler.sample_or($crate::codec::layout!(@default $tagged_type $(, $tagged_default)?)),)*)?
                }
            }

            fn check_defaults() {
                $crate::testing::check_default::<Self, kafka_protocol::messages::$schema::$name>();
                $(<$type>::check_defaults();)*
                $($(<$tagged_type>::check_defaults();)*)?
            }
        }
    )*};
}

/// Pairs a request with its response, key and versions, and gives the pair its tests.
macro_rules! api {
    ($key:ident, $versions:expr, $request:ident => $response:ident) => {
        impl $crate::Request for $request {
            const KEY: $crate::ApiKey = $crate::ApiKey::$key;
            const VERSIONS: std::ops::RangeInclusive<i16> = $versions;
            const FIRST_FLEXIBLE: i16 = Self::KEY.first_flexible();
            type Response = $response;
        }

        api!(@message $key, $request, $request);
        api!(@message $key, $request, $response);

        #[test]
        fn every_version_agrees_with_another_implementation() {
            use kafka_protocol::messages as oracle;
            let served = <oracle::$request as kafka_protocol::protocol::Message>::VERSIONS;
            assert_eq!($versions, served.min..=served.max);
            $crate::testing::check_message::<$request, $request, oracle::$request>();
            $crate::testing::check_message::<$request, $response, oracle::$response>();
        }

        #[test]
        fn damaged_frames_never_panic_the_decoder() {
            $crate::testing::decode_damaged_frames::<$request>();
        }
    };

    (@message $key:ident, $request:ident, $message:ident) => {
        impl $crate::Message for $message {
            fn decode(body: bytes::Bytes, version: i16) -> Result<Self, $crate::DecodeError> {
                $crate::codec::decode_body::<$request, Self>(&body, version)
            }

            fn encode(&self, out: &mut $crate::Encoder, version: i16) {
                let format = $crate::codec::Format::of($crate::ApiKey::$key, version);
                $crate::codec::Wire::write(self, out, format);
            }

            fn set_throttle_time(&mut self, ms: i32) {
                $crate::codec::Wire::set_throttle_time(self, ms);
            }
        }
    };
}

pub(crate) use {api, layout, schema};
