//! Lists of points, in the form that one back end computes on.

use curve25519_dalek::RistrettoPoint;
use curve25519_dalek::ristretto::CompressedRistretto;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_bytes::Bytes;

use super::Encoding;

/// The extended coordinates X, Y, Z and T, in five limbs each.
pub(crate) type Coordinates = [[u64; 5]; 4];

/// An empty list suits every back end.
#[derive(Clone)]
pub(crate) enum Points {
    Dalek(Vec<RistrettoPoint>),
    Limbs(Vec<Coordinates>),
}

/// The list of one form, borrowed in either way. A list of the other form must be empty.
macro_rules! as_form {
    ($name:ident, $form:ident => $point:ty $(, $mutable:tt)?) => {
        pub(super) fn $name(&$($mutable)? self) -> &$($mutable)? [$point] {
            if let Self::$form(points) = self {
                return points;
            }
            assert!(self.len() == 0, "the points were made by another back end");
            &$($mutable)? []
        }
    };
}

impl Points {
    as_form!(dalek, Dalek => RistrettoPoint);
    as_form!(dalek_mut, Dalek => RistrettoPoint, mut);
    as_form!(limbs, Limbs => Coordinates);
    as_form!(limbs_mut, Limbs => Coordinates, mut);

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Dalek(points) => points.len(),
            Self::Limbs(points) => points.len(),
        }
    }

    pub(crate) fn take(&self, places: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Dalek(points) => Self::Dalek(places.map(|place| points[place]).collect()),
            Self::Limbs(points) => Self::Limbs(places.map(|place| points[place]).collect()),
        }
    }

    pub(crate) fn concat(parts: &[&Self]) -> Self {
        if parts.iter().any(|part| matches!(part, Self::Dalek(points) if !points.is_empty())) {
            return Self::Dalek(Vec::from_iter(parts.iter().map(|part| part.dalek())).concat());
        }
        Self::Limbs(Vec::from_iter(parts.iter().map(|part| part.limbs())).concat())
    }
}

impl Default for Points {
    fn default() -> Self {
        Self::Limbs(Vec::new())
    }
}

/// As points are spilled. dalek shows no coordinates, so its points are encoded.
#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    Dalek(#[serde(borrow)] &'a Bytes),
    Limbs(#[serde(borrow)] &'a Bytes),
}

impl Serialize for Points {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Dalek(points) => {
                let encodings: Vec<Encoding> = points.iter().map(|p| p.compress().0).collect();
                Stored::Dalek(Bytes::new(encodings.as_flattened())).serialize(serializer)
            }
            Self::Limbs(points) => {
                Stored::Limbs(Bytes::new(bytemuck::cast_slice(points))).serialize(serializer)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Points {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let points = match Stored::deserialize(deserializer)? {
            Stored::Dalek(bytes) => (bytes.chunks(size_of::<Encoding>()))
                .map(|bytes| CompressedRistretto::from_slice(bytes).ok()?.decompress())
                .collect::<Option<_>>()
                .map(Self::Dalek),
            Stored::Limbs(bytes) => (bytes.len().is_multiple_of(size_of::<Coordinates>()))
                .then(|| Self::Limbs(bytemuck::pod_collect_to_vec(bytes))),
        };
        points.ok_or_else(|| de::Error::custom(crate::Error::Ciphertext))
    }
}
