//! Layers of neural networks.

#[macro_export]
#[doc(hidden)]
macro_rules! dnn_builtins {
    ($declare:ident) => {
        $declare! {
            /// Cross-correlation, with one image and one filter in each row: `input_shape=[N, C, H, W]`,
            /// `filter_shape=[F, C, h, w]`, `stride=[h, w]`, `padding=[h, w]`.
            "conv2d" => dnn::conv2d(
                "X": Matrix, "W": Matrix, "input_shape": List, "filter_shape": List, "stride": List, "padding": List
            ) -> (Matrix) Pure, stamp same_rows;
            /// The gradient of `conv2d` for its filters.
            "conv2d_backward_filter" => dnn::conv2d_backward_filter(
                "X": Matrix, "dout": Matrix, "input_shape": List, "filter_shape": List, "stride": List, "padding": List
            ) -> (Matrix) Pure;
            /// The gradient of `conv2d` for its images.
            "conv2d_backward_data" => dnn::conv2d_backward_data(
                "W": Matrix, "dout": Matrix, "input_shape": List, "filter_shape": List, "stride": List, "padding": List
            ) -> (Matrix) Pure, stamp rows_of_second;
            /// The maximum of each window of each channel, padding ignored.
            "max_pool" => dnn::max_pool("X": Matrix, "input_shape": List, "pool_size": List, "stride": List, "padding": List)
                -> (Matrix) Pure, stamp same_rows;
            /// The mean of each window of each channel, padding counted.
            "avg_pool" => dnn::avg_pool("X": Matrix, "input_shape": List, "pool_size": List, "stride": List, "padding": List)
                -> (Matrix) Pure, stamp same_rows;
            /// The gradient of `max_pool`, which goes to each window's first maximum.
            "max_pool_backward" => dnn::max_pool_backward(
                "X": Matrix, "dout": Matrix, "input_shape": List, "pool_size": List, "stride": List, "padding": List
            ) -> (Matrix) Pure, stamp same_shape;
            /// The gradient of `avg_pool`.
            "avg_pool_backward" => dnn::avg_pool_backward(
                "X": Matrix, "dout": Matrix, "input_shape": List, "pool_size": List, "stride": List, "padding": List
            ) -> (Matrix) Pure, stamp same_shape;
            /// Adds one cell of the column `b` to each channel.
            "bias_add" => dnn::bias_add("X": OwnedMatrix, "b": Matrix) -> (Matrix) Pure, stamp same_shape;
            /// Multiplies each channel by one cell of the column `b`.
            "bias_multiply" => dnn::bias_multiply("X": OwnedMatrix, "b": Matrix) -> (Matrix) Pure, stamp same_shape;
            /// One row of `cols` cells, in which each channel holds its cell of the column `b`.
            "__bias_row" => dnn::bias_row("b": Matrix, "cols": Int) -> (Matrix) Pure, stamp bias_row;
            /// `[Y, runMean, runVar, mean, invSd]` of batch normalisation, in the mode `"train"` or `"test"`.
            "batch_norm2d" => dnn::batch_norm2d(
                "X": Matrix, "gamma": Matrix, "beta": Matrix, "runMean": Matrix, "runVar": Matrix, "mode": Str,
                "epsilon": Double, "momentum": Double
            ) -> (Matrix, Matrix, Matrix, Matrix, Matrix) Pure, stamp batch_norm;
            /// `[dX, dgamma, dbeta]` of `batch_norm2d` in training.
            "batch_norm2d_backward" => dnn::batch_norm2d_backward(
                "X": Matrix, "dout": Matrix, "gamma": Matrix, "epsilon": Double, "mean": Matrix, "invSd": Matrix
            ) -> (Matrix, Matrix, Matrix) Pure, stamp batch_norm;
            /// `[out, c, cacheOut, cacheC, cacheGates]` of an LSTM layer. `out` has every step if `sequences`, or else the
            /// last. The gates are input, forget, output and candidate, and the input weights lie above the recurrent ones.
            "lstm" => dnn::lstm("X": Matrix, "W": Matrix, "b": Matrix, "out0": Matrix, "c0": Matrix, "sequences": Bool)
                -> (Matrix, Matrix, Matrix, Matrix, Matrix) Pure, stamp same_rows;
            /// `[dX, dW, db, dout0, dc0]` of `lstm`. Without the caches, it runs the forward pass again.
            "lstm_backward" => dnn::lstm_backward(
                "X": Matrix, "W": Matrix, "b": Matrix, "out0": Matrix, "c0": Matrix, "sequences": Bool, "dout": Matrix,
                "dc": Matrix, "cacheOut": MaybeMatrix, "cacheC": MaybeMatrix, "cacheGates": MaybeMatrix
            ) -> (Matrix, Matrix, Matrix, Matrix, Matrix) Pure, stamp gradients;
        }
    };
}
