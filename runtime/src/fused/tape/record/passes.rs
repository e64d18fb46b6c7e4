//! The actions for the stages of one pass.

use fusedml_kernel::Fold;
use fusedml_kernel::bind::{Domain, Home, Kind, NodeId, Pass, Stage, TileId};

use super::{Known, Recorder};
use crate::Element;
use crate::fused::staged::{Staged, width};
use crate::fused::tape::{Action, Cells, Loop, Number, STREAMS, View};

impl<T: Element> Recorder<'_, T> {
    pub(super) fn pass(&mut self, pass: &Pass, staged: &Staged<T>) -> Option<()> {
        let (program, mut tiles, mut buffers) = (&staged.program, Vec::new(), vec![None; staged.program.scratch.len()]);
        self.tape.work = staged
            .costs
            .iter()
            .fold(self.tape.work, |work, cost| work.saturating_add(cost.1.saturating_mul(program.rows)));
        for tile in &program.tiles {
            let len = program.rows * width(tile.domain);
            tiles.push(match tile.home {
                Home::Leaf(leaf) => self.packed(pass.leaves[leaf])?,
                Home::Rows(leaf) => self.matrix(pass.leaves[leaf])?.cells,
                Home::Scalar(leaf) => {
                    let (to, x) = (self.vector(), self.number(pass.leaves[leaf])?);
                    self.push(Action::Splat(to, x), []);
                    to
                }
                Home::Scratch(slot) => *buffers[slot].get_or_insert_with(|| self.scratch(len)),
                Home::Result(result) => self.home(pass.results[result]),
            });
            self.tape.cells = self.tape.cells.max(len);
        }
        for (stage, &(domain, _)) in program.stages.iter().zip(&staged.costs) {
            match stage.kind {
                Kind::Loop(index) => self.cell_loop(pass, staged, stage, &tiles, index, domain)?,
                _ => self.primitive(pass, staged, stage, &tiles)?,
            }
        }
        for (tile, &cells) in program.tiles.iter().zip(&tiles) {
            if let Home::Result(result) = tile.home {
                self.keep(pass.results[result], View::row_major(cells, self.graph[pass.results[result]].shape()))?;
            }
        }
        Some(())
    }

    fn matrix(&mut self, id: NodeId) -> Option<View> {
        if let Known::Matrix(x) = self.value(id)? { Some(x) } else { None }
    }

    fn primitive(&mut self, pass: &Pass, staged: &Staged<T>, stage: &Stage, tiles: &[Cells]) -> Option<()> {
        let (rows, cols) = (staged.program.rows, |tile: TileId| width(staged.program.tiles[tile].domain));
        let [x, y] = [0, 1].map(|index| stage.inputs.get(index).map(|&tile| tiles[tile]));
        if let Some(&(result, _)) = stage.totals.first() {
            return self.total(pass.results[result], stage.kind, rows, x?, y);
        }
        let (to, to_cols) = (tiles[stage.outputs[0]], cols(stage.outputs[0]));
        let (action, other) = match stage.kind {
            Kind::Load(leaf) | Kind::Repeat(leaf) => return self.copy(to, pass.leaves[leaf]),
            Kind::Spread => (Action::Spread(to, x?), None),
            Kind::Columns(first) => {
                let whole = View::row_major(x?, (rows, cols(stage.inputs[0])));
                (Action::Copy(to, self.rows(whole.transposed(), pass.leaves[first], to_cols)?.transposed()), None)
            }
            Kind::Cbind => {
                let mut rest = to;
                for &part in &stage.inputs {
                    let from = View::row_major(tiles[part], (rows, cols(part)));
                    self.push(Action::Place(rest, to_cols, from), [to, from.cells]);
                    rest.split_off(cols(part));
                }
                return Some(());
            }
            Kind::Rbind(parts) => {
                let (mut rest, graph) = (to, self.graph);
                let mut parts = parts.into_iter().flatten().map(|leaf| pass.leaves[leaf]);
                return parts.try_for_each(|part| self.copy(rest.split_off(graph[part].cells()), part));
            }
            Kind::FoldRows(fold) => (Action::FoldRows(fold, to, x?, y), y),
            Kind::IndexRows(fold) => (Action::IndexRows(fold, to, x?), None),
            Kind::Product(leaf) => {
                let right = self.packed(pass.leaves[leaf])?;
                (Action::Product(to, [x?, right], [rows, cols(stage.inputs[0]), to_cols]), Some(right))
            }
            _ => return None,
        };
        self.push(action, [Some(to), x, other].into_iter().flatten());
        Some(())
    }

    /// A reduction over the rows of `x`.
    fn total(&mut self, id: NodeId, kind: Kind, rows: usize, x: Cells, y: Option<Cells>) -> Option<()> {
        let (node, home) = (self.graph[id], self.home(id));
        let is_turned =
            matches!(kind, Kind::Cross { symmetric: false, transposed: true }) && node.rows.min(node.cols) > 1;
        let to = if is_turned { self.scratch(home.len) } else { home };
        let (fold, action) = match kind {
            Kind::FoldColumns(fold) => (fold, Action::FoldColumns(fold, to, x, y)),
            Kind::Cross { symmetric, .. } => {
                (Fold::Sum, Action::Cross(to, [x, y?], [x.len / rows, rows, y?.len / rows], symmetric))
            }
            _ => return None,
        };
        self.push(Action::Fill(to, Number::Literal(fold.identity())), [to]);
        self.push(action, [to, x].into_iter().chain(y));
        if is_turned {
            self.push(Action::Copy(home, View::row_major(to, (node.cols, node.rows)).transposed()), [home]);
        }
        self.keep(id, View::row_major(home, node.shape())).map(drop)
    }

    fn cell_loop(
        &mut self,
        pass: &Pass,
        staged: &Staged<T>,
        stage: &Stage,
        tiles: &[Cells],
        index: usize,
        domain: Domain,
    ) -> Option<()> {
        let (program, kernel, cols) = (&staged.program, staged.kernels[index].clone(), width(domain));
        let (mut inputs, mut by_rows) = (Vec::new(), false);
        for &id in &stage.inputs {
            let tile = program.tiles[id];
            let row_step = match tile.home {
                Home::Scalar(_) => 0,
                Home::Rows(leaf) => {
                    self.matrix(pass.leaves[leaf]).map(|x| x.strides[0] * isize::from(x.shape.0 > 1))?
                }
                _ => width(tile.domain) as isize,
            };
            inputs.push((tiles[id], tile.step(domain), row_step));
            by_rows |= tile.needs_rows(domain);
        }
        let (mut stores, mut results, mut outputs, mut totals) =
            (stage.outputs.iter(), stage.totals.iter(), Vec::new(), Vec::new());
        for &(_, fold) in &kernel.code().outputs {
            let Some(fold) = fold else {
                outputs.push(tiles[*stores.next()?]);
                continue;
            };
            let (lanes, slot) = (self.vector(), self.new_slot()?);
            self.push(Action::Splat(lanes, Number::Literal(fold.identity())), []);
            self.known[pass.results[results.next()?.0] as usize] = Some(Known::Number(Number::In(slot)));
            totals.push(Action::Total(slot, fold, lanes));
            outputs.push(lanes);
        }
        if inputs.len().max(outputs.len()) > STREAMS {
            return None;
        }
        let (rows, len) = if by_rows { (program.rows, cols) } else { (1, program.rows * cols) };
        let touched: Vec<_> = inputs.iter().map(|input| input.0).chain(outputs.iter().copied()).collect();
        self.push(Action::Loop(Loop { kernel, rows, len, inputs, outputs, evaluated: 0.into() }), touched);
        self.tape.actions.extend(totals);
        Some(())
    }
}
