//! Solvers, decompositions and transforms.

#[macro_export]
#[doc(hidden)]
macro_rules! linalg_builtins {
    ($declare:ident) => {
        $declare! {
            /// The solution of `A %*% x == b`, for one or more columns; by least squares if `A` is tall.
            "solve" => linalg::solve("A": Matrix, "b": Matrix) -> (Matrix) Pure, stamp solve, feature "linalg";
            /// The inverse.
            "inv" | "inverse" => linalg::inv("A": Matrix) -> (Matrix) Pure, stamp same_shape, feature "linalg";
            /// The determinant.
            "det" => linalg::det("A": Matrix) -> (Double) Pure, feature "linalg";
            /// `[P, L, U]` with `P %*% A == L %*% U`.
            "lu" => linalg::lu("A": Matrix) -> (Matrix, Matrix, Matrix) Pure, stamp same_shape, feature "linalg";
            /// The lower factor of a symmetric, positive definite matrix.
            "cholesky" => linalg::cholesky("A": Matrix) -> (Matrix) Pure, stamp same_shape, feature "linalg";
            /// `[H, R]`. The columns of `H` are the Householder vectors that turn `A` into `R`.
            "qr" => linalg::qr("A": Matrix) -> (Matrix, Matrix) Pure, stamp same_shape, feature "linalg";
            /// `[values, vectors]` in rising order. Complex values give their real parts, and a warning.
            "eigen" => linalg::eigen("A": Matrix) -> (Matrix, Matrix) Pure, stamp eigen, feature "linalg";
            /// `[U, S, V]` with `A == U %*% S %*% t(V)`: thin, with `S` diagonal and falling.
            "svd" => linalg::svd("A": Matrix) -> (Matrix, Matrix, Matrix) Pure, stamp svd, feature "linalg";
            /// The principal square root of a symmetric matrix with no negative eigenvalue.
            "sqrtMatrixJava" => linalg::sqrt_matrix("A": Matrix) -> (Matrix) Pure, stamp same_shape, feature "linalg";
            /// `[re, im]` of the two-dimensional Fourier transform, for any size.
            "fft" => fourier::fft("re": Matrix, "im": MaybeMatrix) -> (Matrix, Matrix) Pure, stamp same_shape, feature "linalg";
            /// The inverse of `fft`.
            "ifft" => fourier::ifft("re": Matrix, "im": MaybeMatrix) -> (Matrix, Matrix) Pure, stamp same_shape, feature "linalg";
            /// `[re, im]` of the Fourier transform of each row.
            "fft_linearized" => fourier::fft_rows("re": Matrix, "im": MaybeMatrix)
                -> (Matrix, Matrix) Pure, stamp same_shape, feature "linalg";
            /// The inverse of `fft_linearized`.
            "ifft_linearized" => fourier::ifft_rows("re": Matrix, "im": MaybeMatrix)
                -> (Matrix, Matrix) Pure, stamp same_shape, feature "linalg";
            /// `stft(re [, im], window, overlap)` is `[re, im]` of the transforms of each row's windows, side by side.
            "stft" => fourier::stft("re": Matrix, "im": Any, "window": Int, "overlap": MaybeInt)
                -> (Matrix, Matrix) Pure, feature "linalg";
            /// A sum of products by subscripts such as `"ij,jk->ik"`. With one index the result is a column, and with none a
            /// number.
            "einsum" => einsum::einsum("subscripts": Str, "operands": Rest) -> (Any) Pure, stamp einsum;
        }
    };
}
