//! The privacy label in a `.mtd` file.

use serde_json::Value as Json;

use super::description::{fault, metadata_fields, metadata_path};
use crate::{Result, bail};

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privacy {
    #[default]
    None,
    PrivateAggregation,
    Private,
}

impl Privacy {
    /// The label of the data file at `path`.
    pub fn of_file(path: &str) -> Result<Self> {
        let path = metadata_path(super::local(path)?);
        let label = metadata_fields(&path)?.get("privacy").map_or(Ok(Self::None), Self::from_json);
        label.map_err(|error| fault(&path, &error))
    }

    /// An unknown label is an error, since going on would drop it.
    pub fn parse(name: &str) -> Result<Self> {
        Ok(match &name.to_ascii_lowercase().replace(['-', '_'], "")[..] {
            "none" | "public" | "false" => Self::None,
            "privateaggregation" | "privateaggregate" => Self::PrivateAggregation,
            "private" | "true" => Self::Private,
            _ => bail!("the privacy label {name:?} is not supported; use Private, PrivateAggregation or None"),
        })
    }

    /// A label for some of the cells is taken for all.
    fn from_json(label: &Json) -> Result<Self> {
        let Json::Object(fields) = label else {
            return match label {
                Json::Null => Ok(Self::None),
                Json::String(name) => Self::parse(name),
                other => Self::parse(&other.to_string()),
            };
        };
        let of_field = |(key, value): (&String, &Json)| match &key[..] {
            "privacy_level" | "fine_grained_privacy" => Self::from_json(value),
            _ if value.as_array().is_some_and(Vec::is_empty) => Ok(Self::None),
            level => Self::parse(level),
        };
        fields.iter().try_fold(Self::None, |strongest, field| Ok(strongest.max(of_field(field)?)))
    }

    pub fn name(self) -> &'static str {
        ["None", "PrivateAggregation", "Private"][self as usize]
    }

    /// Whether it is `Private`, and whether it is `PrivateAggregation`.
    pub fn flags(self) -> [bool; 2] {
        [self == Self::Private, self == Self::PrivateAggregation]
    }
}
