//! Restates a plan as a graph for known shapes, and gives each product its algorithm.

use super::joins::Columns;
use super::map::{self, Map};
use super::{Extent, Format, Graph, Node, NodeId, Op};
use crate::plan::{Literal, Plan, Term, TermId};
use crate::{Axis, BinaryOp, Fold, Range};

impl Graph {
    pub fn new(plan: &Plan, extents: &[Extent], formats: &[Format]) -> Self {
        let count = plan.terms.len();
        let graph = Self { nodes: Vec::with_capacity(count), outputs: Vec::new() };
        let interned = map::with_capacity(count);
        let mut builder = Builder { graph, interned, columns: Columns::default(), term: 0, formats };
        let (mut nodes, mut scalars) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (id, (&term, &extent)) in plan.terms.iter().zip(extents).enumerate() {
            builder.term = id as TermId;
            nodes.push(builder.restate(term.map(|operand| nodes[operand as usize]), extent));
            scalars.push(match term {
                Term::Input(index) => formats[index as usize] == Format::Scalar,
                Term::Const(_) | Term::Aggregate(_, Axis::All, _) => true,
                _ => term.is_cellwise() && term.operands().all(|operand| scalars[operand as usize]),
            });
        }
        builder.graph.outputs = plan.outputs.iter().map(|&id| (nodes[id as usize], scalars[id as usize])).collect();
        builder.graph
    }
}

/// The guess at a dense operand's cells.
const ORDINARY: Range = Range::between(1.0, 2.0);
/// Up to this width, a sparse operand of a product is read as dense rows: vectors then beat skipping zeros.
pub(super) const THIN: usize = 256;
/// A right operand of this many cells no longer stays in the first caches.
const LARGE: usize = 1 << 15;

pub(super) struct Builder<'a> {
    pub graph: Graph,
    interned: Map<(Op, usize, usize), NodeId>,
    pub columns: Columns,
    term: TermId,
    formats: &'a [Format],
}

impl Builder<'_> {
    pub fn add(&mut self, op: Op, rows: usize, cols: usize) -> NodeId {
        let graph = &mut self.graph;
        *self.interned.entry((op, rows, cols)).or_insert_with(|| {
            let background = match op {
                Op::Input(index) if self.formats[index] == Format::Sparse => Range::ZERO,
                _ if op.finds_pattern() => Range::ZERO,
                Op::Literal(_) | Op::Fill(_) | Op::Transposed(_) | Op::RowWindow(..) | Op::ColWindow(..) => {
                    graph.range::<f64>(op, true, |x| graph[x].background)
                }
                Op::Cell(_) if self.formats.contains(&Format::Sparse) => {
                    graph.range::<f64>(op, true, |x| graph[x].background)
                }
                _ => ORDINARY,
            };
            graph.nodes.push(Node { op, rows, cols, term: self.term, background });
            graph.nodes.len() as NodeId - 1
        })
    }

    /// The term's operands are nodes already.
    fn restate(&mut self, term: Term, Extent { rows, cols, serial }: Extent) -> NodeId {
        let op = match term {
            _ if term.is_cellwise()
                && let Some(joined) = self.cell_by_columns(term) =>
            {
                return joined;
            }
            Term::Input(index) => Op::Input(index as usize),
            Term::Const(x) => Op::Literal(x),
            Term::Binary(BinaryOp::Mul, a, b) => {
                let masked = [self.masked_by(a, b), self.masked_by(b, a)];
                Op::Cell(Term::Binary(BinaryOp::Mul, masked[0], masked[1]))
            }
            Term::Unary(..) | Term::Binary(..) | Term::Select(..) => Op::Cell(term),
            Term::Aggregate(op, axis, x) => return self.aggregate(op, axis, x),
            Term::MatMul(a, b) => return self.product(a, b),
            Term::Transpose(x) => return self.transposed(x),
            Term::Cbind(a, b) => self.cbind(a, b),
            Term::Rbind(a, b) => self.rbind(a, b),
            Term::Rows { x, first, .. } => Op::RowWindow(x, first),
            Term::Cols { x, first, .. } => return self.slice_columns(x, first, cols),
            Term::Fill { value, .. } => Op::Fill(value),
            Term::Seq { from, to, step } => Op::Seq(from, to, step, serial),
        };
        self.add(op, rows, cols)
    }

    /// Under a sparse mask, a sparse product is computed row by row at the mask's cells alone.
    fn masked_by(&mut self, x: NodeId, mask: NodeId) -> NodeId {
        let (product, mask) = (self.graph[x], self.graph[mask]);
        let is_mask =
            mask.looks_sparse() && mask.shape() == product.shape() && !matches!(mask.op, Op::SparseProduct(..));
        match product.op {
            Op::SparseProduct(a, b) if is_mask => self.add(Op::Product(a, b), product.rows, product.cols),
            _ => x,
        }
    }

    pub fn literal(&mut self, x: f64) -> NodeId {
        self.add(Op::Literal(Literal(x)), 1, 1)
    }

    pub fn size(&mut self, count: usize) -> NodeId {
        self.add(Op::Size(Literal(count as f64)), 1, 1)
    }

    pub fn has_sparse_input(&self) -> bool {
        self.formats.contains(&Format::Sparse)
    }

    pub fn cell(&mut self, term: Term) -> NodeId {
        let meet = |a, b| if a == 1 { b } else { a };
        let shapes = term.operands().map(|operand| self.graph[operand].shape());
        let (rows, cols) = shapes.fold((1, 1), |a, b| (meet(a.0, b.0), meet(a.1, b.1)));
        self.add(Op::Cell(term), rows, cols)
    }

    pub fn binary(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> NodeId {
        self.cell(Term::Binary(op, a, b))
    }

    pub fn transposed(&mut self, x: NodeId) -> NodeId {
        let Node { op, rows, cols, .. } = self.graph[x];
        match op {
            _ if (rows, cols) == (1, 1) => x,
            Op::Transposed(x) => x,
            Op::Fill(_) => self.add(op, cols, rows),
            Op::Cross(a, b) => self.add(Op::Cross(b, a), cols, rows),
            // A product much larger than its operands must not be stored only to be turned.
            Op::Product(a, b) if rows * cols / 4 > self.graph[a].cells() + self.graph[b].cells() => {
                let (a, b) = (self.transposed(a), self.transposed(b));
                self.add(Op::Product(b, a), cols, rows)
            }
            _ => self.add(Op::Transposed(x), cols, rows),
        }
    }

    fn product(&mut self, a: NodeId, b: NodeId) -> NodeId {
        let (left, right) = (self.graph[a], self.graph[b]);
        let (rows, inner, cols) = (left.rows, left.cols, right.cols);
        if inner == 1 {
            return self.binary(BinaryOp::Mul, a, b);
        }
        if (rows, cols) == (1, 1) {
            let column = self.transposed(a);
            let products = self.binary(BinaryOp::Mul, column, b);
            return self.fold(Fold::Sum, Axis::All, products);
        }
        if left.looks_sparse() && right.looks_sparse() && rows.min(cols) > THIN {
            return self.add(Op::SparseProduct(a, b), rows, cols);
        }
        let is_stored = |x: NodeId| self.graph[x].op.is_view() && !self.graph[x].looks_sparse();
        let sums_over_rows = match (left.op, right.op) {
            // Each block of rows has its own copy of a sum, so a large result is better made row by row.
            (Op::Transposed(x), _) if is_stored(x) && is_stored(b) => {
                if x == b {
                    inner >= 64 && cols <= 2048
                } else {
                    rows * cols < 2 * LARGE || rows < inner / 16
                }
            }
            (Op::Transposed(x), _) => inner * 4 >= rows.min(cols) || self.graph[x].looks_sparse(),
            (_, Op::Transposed(w)) if rows < 8 && (rows == 1 || right.cells() >= LARGE) => {
                let columns = self.transposed(a);
                let product = self.add(Op::Product(w, columns), cols, rows);
                return self.add(Op::Transposed(product), rows, cols);
            }
            _ if left.looks_sparse() || right.cells() < LARGE => false,
            _ if right.looks_sparse() => rows <= THIN && !matches!(right.op, Op::Transposed(_)),
            // Few long rows make too few blocks, and each would read all of the right operand.
            _ if rows * cols <= 2 * LARGE && rows <= 4 * cols && inner >= 32 * rows.max(cols) => true,
            _ => rows < 16 || (!right.op.is_view() && right.cells() / 4 > left.cells() + rows * cols),
        };
        let op = if sums_over_rows { Op::Cross(self.transposed(a), b) } else { Op::Product(a, b) };
        self.add(op, rows, cols)
    }
}
