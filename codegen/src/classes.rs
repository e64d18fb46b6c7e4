//! Disjoint sets of small integers.

#[derive(Default)]
pub(crate) struct Classes {
    parents: Vec<usize>,
}

impl Classes {
    pub fn new(len: usize) -> Self {
        Self { parents: (0..len).collect() }
    }

    pub fn len(&self) -> usize {
        self.parents.len()
    }

    pub fn add(&mut self) -> usize {
        self.parents.push(self.len());
        self.len() - 1
    }

    /// The representative of a member's class.
    pub fn find(&mut self, mut member: usize) -> usize {
        while self.parents[member] != member {
            self.parents[member] = self.parents[self.parents[member]];
            member = self.parents[member];
        }
        member
    }

    /// Unites two classes under the first one's representative.
    pub fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.find(a), self.find(b));
        self.parents[b] = a;
    }
}
