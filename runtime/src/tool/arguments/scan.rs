//! Checks JSON text against a shape without building a tree.
//!
//! It says yes only when the text needs no repair. It also says no to the few things that take a tree to check, such
//! as a choice between objects, and leaves them to `conform`.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Number;

use super::shape::{Item, Node, NodeId, Shape, Type};

/// How many choices in a row are followed. References can go round in a circle.
const MAX_HOPS: u8 = 4;

impl Shape {
    pub(super) fn admits(&self, node: NodeId, text: &str) -> bool {
        // An unsigned integer has a minimum, which makes this the commonest check by far.
        if let Ok(number) = text.parse::<u64>() {
            return self.admits_scalar(node, Item::Number(&number.into()), MAX_HOPS);
        }
        let mut deserializer = serde_json::Deserializer::from_str(text);
        Scan { shape: self, node }.deserialize(&mut deserializer).is_ok()
            && deserializer.end().is_ok()
    }

    fn admits_scalar(&self, id: NodeId, item: Item, hops: u8) -> bool {
        let admits = |&branch: &NodeId| hops > 0 && self.admits_scalar(branch, item, hops - 1);
        self[id].allows(item) && self[id].choices.iter().all(|branches| branches.iter().any(admits))
    }

    /// The one node that says what is inside a list or an object, if there is just one.
    fn container(&self, id: NodeId, kind: Type, hops: u8) -> Option<&Node> {
        let node = &self[id];
        match &node.choices[..] {
            _ if node.values.is_some() || node.unique_items || hops == 0 => None,
            [] => Some(node),
            [branches]
                if node.types.is_none() && node.limits.is_empty() && node.properties.is_empty() =>
            {
                let mut candidates =
                    branches.iter().filter(|&&branch| self[branch].allows_type(kind));
                let only = candidates.next().filter(|_| candidates.next().is_none())?;
                self.container(*only, kind, hops - 1)
            }
            _ => None,
        }
    }
}

/// Checks one value, and says whether it was null.
#[derive(Clone, Copy)]
struct Scan<'a> {
    shape: &'a Shape,
    node: NodeId,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

fn give_up<E: de::Error>() -> E {
    E::custom("")
}

fn require<E: de::Error>(condition: bool) -> Result<(), E> {
    if condition { Ok(()) } else { Err(give_up()) }
}

impl Scan<'_> {
    fn scalar<E: de::Error>(self, item: Item) -> Result<bool, E> {
        require(self.shape.admits_scalar(self.node, item, MAX_HOPS))
            .map(|()| matches!(item, Item::Null))
    }
}

impl<'de> DeserializeSeed<'de> for Scan<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Scan<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<bool, E> {
        self.scalar(Item::Null)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<bool, E> {
        self.scalar(Item::Boolean(flag))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<bool, E> {
        self.scalar(Item::Number(&number.into()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<bool, E> {
        self.scalar(Item::Number(&number.into()))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<bool, E> {
        self.scalar(Item::Number(&Number::from_f64(number).ok_or_else(give_up)?))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<bool, E> {
        self.scalar(Item::String(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        let list = self.shape.container(self.node, Type::Array, MAX_HOPS).ok_or_else(give_up)?;
        let mut length = 0;
        while match list.node_at(length) {
            Some(node) => items.next_element_seed(Scan { node, ..self })?.is_some(),
            None => items.next_element::<IgnoredAny>()?.is_some(),
        } {
            length += 1;
        }
        require(list.allows(Item::Array(length))).map(|()| false)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<bool, A::Error> {
        let object = self.shape.container(self.node, Type::Object, MAX_HOPS).ok_or_else(give_up)?;
        // A repeated key would be counted twice towards a limit on the number of keys.
        require(object.required.len() <= 128 && object.limits.is_empty())?;
        let mut present = 0_u128;
        while let Some(Key(key)) = entries.next_key()? {
            let admits_key = |names| self.shape.admits_scalar(names, Item::String(&key), MAX_HOPS);
            require(object.property_names.is_none_or(admits_key))?;
            let mut nodes = self.shape.nodes_for(object, &key).ok_or_else(give_up)?;
            let is_null = match nodes.next() {
                Some(node) => entries.next_value_seed(Scan { node, ..self })?,
                None => entries.next_value::<IgnoredAny>().map(|_| false)?,
            };
            let property = object.properties.get(&*key);
            require(
                nodes.next().is_none()
                    && !(is_null && property.is_some_and(|property| property.has_default)),
            )?;
            present |=
                property.and_then(|property| property.required).map_or(0, |position| 1 << position);
        }
        require(
            present.count_ones() as usize == object.required.len()
                && object.allows_type(Type::Object),
        )?;
        Ok(false)
    }
}
