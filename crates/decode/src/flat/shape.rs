//! A record's *shape* is its keys in their order. A source has few shapes, so what the keys mean is worked out once for each.

use std::cell::OnceCell;

use tracelake_model::Text;

use super::cell::Entry;
use crate::field::{Field, snake_case};

const MOST_REMEMBERED: usize = 32;
/// A shape whose keys take more is forgotten when the next new one comes.
const MOST_BYTES_REMEMBERED: usize = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Slot {
    Empty,
    Entry(u32),
    Made(u32),
    Constant(u32),
}

#[derive(Debug)]
pub(super) struct Shape {
    keys: Vec<Text>,
    /// The entry that each field has by its name, without any mapping.
    pub(super) slots: [Slot; Field::COUNT],
    names: OnceCell<Vec<Text>>,
}

impl Shape {
    pub(super) fn of(entries: &[Entry<'_>]) -> Self {
        let mut slots = [Slot::Empty; Field::COUNT];
        for (index, (key, _)) in entries.iter().enumerate() {
            if let Some(field) = Field::named(key)
                && (slots[field as usize] == Slot::Empty || key == field.name())
            {
                slots[field as usize] = Slot::Entry(index as u32);
            }
        }
        Self { keys: entries.iter().map(|(key, _)| Text::new(key)).collect(), slots, names: OnceCell::new() }
    }

    /// The keys in snake case.
    pub(super) fn names(&self) -> &[Text] {
        self.names.get_or_init(|| self.keys.iter().map(|key| snake_case(key)).collect())
    }

    fn fits(&self, entries: &[Entry<'_>]) -> bool {
        self.keys.iter().map(Text::as_str).eq(entries.iter().map(|(key, _)| &**key))
    }

    fn is_large(&self) -> bool {
        self.keys.iter().map(|key| size_of::<Text>() + key.len()).sum::<usize>() > MOST_BYTES_REMEMBERED
    }
}

/// The latest shapes, each with a digest of the lengths of its keys.
#[derive(Debug, Default)]
pub(crate) struct Shapes(Vec<(usize, Box<Shape>)>);

impl Shapes {
    pub(super) fn of(&mut self, entries: &[Entry<'_>]) -> &Shape {
        let digest = entries.iter().fold(0_usize, |digest, (key, _)| digest.wrapping_mul(31).wrapping_add(key.len()));
        let known = self.0.iter().position(|(lengths, shape)| *lengths == digest && shape.fits(entries));
        let position = known.unwrap_or_else(|| {
            self.0.pop_if(|(_, latest)| latest.is_large());
            if self.0.len() == MOST_REMEMBERED {
                self.0.remove(0);
            }
            self.0.push((digest, Shape::of(entries).into()));
            self.0.len() - 1
        });
        &self.0[position].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flat::cell::Cell;

    fn entries(keys: &[&str]) -> Vec<Entry<'static>> {
        keys.iter().map(|key| (key.to_string().into(), Cell::Missing)).collect()
    }

    #[test]
    fn keys_of_the_same_lengths_are_another_shape() {
        let mut shapes = Shapes::default();
        for _ in 0..2 {
            assert_eq!(shapes.of(&entries(&["model", "agent"])).slots[Field::Model as usize], Slot::Entry(0));
            assert_eq!(shapes.of(&entries(&["agent", "model"])).slots[Field::Model as usize], Slot::Entry(1));
            assert_eq!(shapes.of(&entries(&["agent", "other"])).slots[Field::Model as usize], Slot::Empty);
        }
        assert_eq!(shapes.0.len(), 3);
    }

    #[test]
    fn neither_many_shapes_nor_large_ones_pile_up() {
        let mut shapes = Shapes::default();
        for number in 0..100 {
            shapes.of(&entries(&[&format!("{}{number}", "k".repeat(MOST_BYTES_REMEMBERED))]));
        }
        assert_eq!(shapes.0.len(), 1);
        for number in 0..100 {
            shapes.of(&entries(&[&number.to_string()]));
        }
        assert_eq!(shapes.0.len(), MOST_REMEMBERED);
    }
}
