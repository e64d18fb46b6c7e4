//! The whole values of one call: its inputs, what its steps have stored, and views of both.

use fusedml_kernel::bind::{Graph, NodeId, Op};
use smallvec::SmallVec;

use super::leaf::Leaf;
use super::{Operand, Output, sparse};
use crate::matrix::CsrBuilder;
use crate::{Context, Element, Matrix, Result};

pub struct Values<'a, 'o, T: Element> {
    pub graph: &'a Graph,
    pub inputs: &'a mut [Operand<'o, T>],
    /// The stored nodes, and their values. A view is here only if it could not be read in place.
    ids: SmallVec<[NodeId; 8]>,
    stored: SmallVec<[Output<T>; 8]>,
}

/// The values, for reading.
#[derive(Clone, Copy)]
pub struct Reader<'a, T: Element> {
    graph: &'a Graph,
    inputs: &'a [Operand<'a, T>],
    ids: &'a [NodeId],
    stored: &'a [Output<T>],
}

impl<'a, 'o, T: Element> Values<'a, 'o, T> {
    #[inline]
    pub fn new(graph: &'a Graph, inputs: &'a mut [Operand<'o, T>]) -> Self {
        Self { graph, inputs, ids: SmallVec::new(), stored: SmallVec::new() }
    }

    #[inline]
    pub fn read(&self) -> Reader<'_, T> {
        Reader { graph: self.graph, inputs: self.inputs, ids: &self.ids, stored: &self.stored }
    }

    #[inline]
    pub fn store(&mut self, id: NodeId, value: Output<T>) {
        self.ids.push(id);
        self.stored.push(value);
    }

    /// The last `count` values for writing, and all before them for reading.
    #[inline]
    pub fn split(&mut self, count: usize) -> (Reader<'_, T>, &mut [Output<T>]) {
        let earlier = self.ids.len() - count;
        let (stored, last) = self.stored.split_at_mut(earlier);
        (Reader { graph: self.graph, inputs: self.inputs, ids: &self.ids[..earlier], stored }, last)
    }

    /// # Panics
    /// If the node is not stored.
    #[inline]
    pub fn get_mut(&mut self, id: NodeId) -> &mut Output<T> {
        let at = self.read().position(id).expect("the node has been stored");
        &mut self.stored[at]
    }

    /// Stores a view that CSR cannot show in place.
    pub fn prepare(&mut self, cx: &Context, id: NodeId) -> Result<()> {
        let node = &self.graph[id];
        let (Op::Transposed(of) | Op::RowWindow(of, _) | Op::ColWindow(of, _)) = node.op else { return Ok(()) };
        self.prepare(cx, of)?;
        let values = self.read();
        // A loop that writes some rows and reads others must not rebuild the whole matrix each time.
        if let (Op::RowWindow(_, first), Op::Input(_), Some(x)) = (node.op, self.graph[of].op, values.source(of))
            && x.has_waiting_rows()
        {
            let mut window = CsrBuilder::new(node.rows, node.cols)?;
            for row in values.span(first, node.rows) {
                x.row(row).for_each_nonzero(|col, x| window.push(col, x));
                window.end_row();
            }
            self.store(id, Output::Matrix(window.finish().into()));
            return Ok(());
        }
        if let Op::RowWindow(..) = node.op {
            return Ok(());
        }
        let (None, Leaf::Sparse(x)) = (values.position(id), values.leaf(of)) else { return Ok(()) };
        let made = match node.op {
            Op::ColWindow(_, first) => sparse::join(&[(x, values.span(first, node.cols))])?,
            _ => sparse::transpose(cx, x)?,
        };
        self.store(id, Output::Matrix(made.into()));
        Ok(())
    }

    /// Stores a view as a value of its own.
    pub fn materialise(&mut self, cx: &Context, id: NodeId) -> Result<()> {
        self.prepare(cx, id)?;
        let value = match (self.graph[id].op, self.read().leaf(id)) {
            _ if self.read().position(id).is_some() => return Ok(()),
            (Op::Input(index), _) if let Some(x) = self.inputs[index].matrix() => Output::Matrix(x.clone()),
            (_, Leaf::Scalar(x)) => Output::Scalar(x),
            (_, x @ Leaf::Sparse(_)) => Output::Matrix(x.to_matrix(cx)?.compact(cx)?),
            (_, dense) => Output::Dense(dense.to_dense(cx)?),
        };
        self.store(id, value);
        Ok(())
    }
}

impl<'a, T: Element> Reader<'a, T> {
    #[inline]
    fn position(&self, id: NodeId) -> Option<usize> {
        self.ids.iter().rposition(|&stored| stored == id)
    }

    /// The node must be stored, or a [prepared](Values::prepare) view.
    #[inline(always)]
    pub fn leaf(&self, id: NodeId) -> Leaf<'a, T> {
        let node = &self.graph[id];
        let leaf = match (self.position(id), node.op) {
            (Some(at), _) => Leaf::from(&self.stored[at]),
            (_, Op::Input(index)) => Leaf::from(&self.inputs[index]),
            (_, Op::Literal(x) | Op::Size(x)) => Leaf::Scalar(x.0),
            _ => self.view(id),
        };
        if node.shape() == (1, 1) { Leaf::Scalar(leaf.first()) } else { leaf }
    }

    fn view(&self, id: NodeId) -> Leaf<'a, T> {
        let node = &self.graph[id];
        let (Op::Transposed(of) | Op::RowWindow(of, _) | Op::ColWindow(of, _)) = node.op else {
            unreachable!("the schedule stores a node before it is read")
        };
        match (self.leaf(of), node.op) {
            (x, Op::RowWindow(_, first)) => x.rows(self.span(first, node.rows)),
            (Leaf::Dense(x), Op::ColWindow(_, first)) => Leaf::Dense(x.col_range(self.span(first, node.cols))),
            (Leaf::Dense(x), _) => Leaf::Dense(x.transposed()),
            (scalar, _) => scalar,
        }
    }

    pub fn number(&self, id: NodeId) -> f64 {
        self.leaf(id).first()
    }

    fn span(&self, first: NodeId, len: usize) -> std::ops::Range<usize> {
        let start = self.number(first) as usize - 1;
        start..start + len
    }

    /// The matrix that has exactly the node's cells, in any order.
    pub fn source(&self, id: NodeId) -> Option<&'a Matrix<T>> {
        match (self.position(id).map(|at| &self.stored[at]), self.graph[id].op) {
            (Some(Output::Matrix(x)), _) => Some(x),
            (None, Op::Input(index)) => self.inputs[index].matrix(),
            (None, Op::Transposed(x)) => self.source(x),
            _ => None,
        }
    }

    /// Whether zero times any of its cells is zero, or may be taken to be.
    pub fn is_finite(&self, cx: &Context, id: NodeId) -> bool {
        let scan = || self.leaf(id).range(cx);
        cx.settings.skip_zeros || self.source(id).map_or_else(scan, |x| x.range(scan)).is_finite()
    }
}
