//! What a call allocates.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use fusedml::{Result, dml};
use ndarray::{Array1, Array2, ShapeBuilder, s};

use crate::{assert_close, matrix, vector};

#[derive(Clone, Copy, Debug, Default)]
struct Allocated {
    blocks: usize,
    bytes: usize,
}

thread_local!(static ALLOCATED: Cell<Allocated> = const { Cell::new(Allocated { blocks: 0, bytes: 0 }) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes to the system's allocator as it came.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.with(|all| all.update(|all| Allocated { blocks: all.blocks + 1, bytes: all.bytes + layout.size() }));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The result and the allocations of the first call and of the second. A pool of one thread keeps the work here.
fn measure<R: Send>(mut call: impl FnMut() -> Result<R> + Send) -> (R, [Allocated; 2]) {
    let mut once = || {
        ALLOCATED.take();
        (call().unwrap(), ALLOCATED.take())
    };
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        let ((_, first), (result, second)) = (once(), once());
        (result, [first, second])
    })
}

#[test]
fn a_chain_of_products_copies_no_input_of_any_layout() {
    let (rows, cols) = (40_000, 12);
    let (wide, w, v) = (matrix(rows, 2 * cols, 1), vector(rows, 2), vector(cols, 3));
    let strided = wide.slice(s![..;-1, ..;2]);
    let row_major = strided.as_standard_layout();
    let mut column_major = Array2::zeros((rows, cols).f());
    column_major.assign(&strided);
    let wanted = row_major.t().dot(&(&w * &row_major.dot(&v)));
    for x in [row_major.view(), column_major.view(), strided] {
        let (q, [first, _]): (Array1<f64>, _) = measure(|| dml!(t(x) %*% (w * (x %*% v))));
        assert_close(&q, &wanted, 1e-10);
        assert!(first.bytes < w.len() * size_of::<f64>(), "{first:?}");
    }
}

#[test]
fn a_large_result_is_allocated_once() {
    let (a, b) = (matrix(501, 397, 1), matrix(501, 397, 2));
    let (c, [first, _]): (Array2<f64>, _) = measure(|| dml!(a * b + 1));
    assert_eq!(c, &a * &b + 1.0);
    assert!(first.bytes < c.len() * size_of::<f64>() * 5 / 4, "{first:?}");
}

#[test]
fn a_large_result_is_written_straight_into_its_destination() {
    let (x, v, mut out) = (matrix(50_000, 3, 1), vector(3, 2), vector(50_000, 3));
    let ((), [first, _]) = measure(|| dml!(2 * (x %*% v) + 1 => &mut out));
    assert_close(&out, &(2.0 * x.dot(&v) + 1.0), 1e-14);
    assert!(first.bytes < out.len() * size_of::<f64>() / 2, "{first:?}");
}

#[test]
fn a_small_call_allocates_only_its_result() {
    let (a, b, mut out) = (matrix(10, 10, 1), matrix(10, 10, 2), Array2::zeros((10, 10)));
    let (_, [_, number]): (f64, _) = measure(|| dml!(sum((a - b) ^ 2)));
    let (_, [_, array]): (Array2<f64>, _) = measure(|| dml!(a * b + 1));
    let ((), [_, written]) = measure(|| dml!(a * b + 1 => &mut out));
    assert_eq!([number.blocks, array.blocks, written.blocks], [0, 1, 0]);
    assert_eq!(out, &a * &b + 1.0);
}
