//! Descriptive statistics and distributions.

#[macro_export]
#[doc(hidden)]
macro_rules! statistics_builtins {
    ($declare:ident) => {
        $declare! {
            /// One row for each group code, from 1. `fn` is `"sum"`, `"count"`, `"mean"`, `"variance"`, `"min"`, `"max"`,
            /// or `"centralmoment"` with an `order`.
            "aggregate" | "groupedAggregate" => grouped::aggregate(
                "target": Matrix, "groups": Matrix, "fn": Str, "weights": MaybeMatrix, "ngroups": MaybeInt, "order": MaybeInt
            ) -> (Matrix) Pure, stamp aggregate;
            /// `mean(x, weights)`.
            "__weighted_mean" => moments::weighted_mean("x": Matrix, "weights": Matrix) -> (Double) Pure;
            /// `moment(x [, weights], order)` is the central moment, divided by n. Order 0 gives n.
            "moment" | "centralMoment" => moments::moment("x": Matrix, "weights": Any, "order": MaybeInt) -> (Double) Pure;
            /// The covariance, divided by n - 1.
            "cov" => moments::cov("x": Matrix, "y": Matrix, "weights": MaybeMatrix) -> (Double) Pure;
            /// `quantile(x [, weights], p)` is the sorted value at `ceil(p * n)`. For a scalar `p` and an even n, it is
            /// averaged with the next; for a matrix of them, it is not. Weights are repeat counts.
            "quantile" => quantile::quantile("x": Matrix, "weights": Any, "p": MaybeAny) -> (Any) Pure, stamp quantile;
            /// The quantile 0.5.
            "median" => quantile::median("x": Matrix, "weights": MaybeMatrix) -> (Double) Pure;
            /// The mean of the middle half of the values.
            "interQuartileMean" => quantile::inter_quartile_mean("x": Matrix, "weights": MaybeMatrix) -> (Double) Pure;
            /// `interQuantile(x [, weights], p)` is the sorted values above the quantile `p` and up to `1 - p`.
            "interQuantile" => quantile::inter_quantile("x": Matrix, "weights": Any, "p": MaybeAny)
                -> (Matrix) Pure, stamp column;
            /// The distinct values, as a column. With `dir` `"r"` or `"c"`, those of each row or column, padded with zeros.
            /// `order` is `"rising"`, `"appearance"`, or SystemDS's `"hash"`.
            "unique" => distinct::unique("data": Matrix, "dir": Str = "rc", "order": Str = "rising")
                -> (Matrix) Pure, stamp unique;
            /// The number of distinct values. With `dir` `"r"` or `"c"`, that of each row or column.
            "countDistinct" => distinct::count_distinct("data": Matrix, "dir": Str = "rc") -> (Any) Pure, stamp count_distinct;
            /// As `countDistinct`: the count is exact.
            "countDistinctApprox" => distinct::count_distinct_approx("data": Matrix, "type": Str = "KMV", "dir": Str = "rc")
                -> (Any) Pure, stamp count_distinct;
            /// The exact number of distinct values in each row.
            "rowCountDistinct" | "rowCountDistinctApprox" => distinct::row_count_distinct("data": Matrix)
                -> (Matrix) Pure, stamp per_row;
            /// The exact number of distinct values in each column.
            "colCountDistinct" | "colCountDistinctApprox" => distinct::col_count_distinct("data": Matrix)
                -> (Matrix) Pure, stamp per_col;
            /// For each row, numbers the pairs of non-zero labels by first appearance, and gives each class's size.
            "rowClassMeet" | "rcm" => distinct::row_class_meet("a": Matrix, "b": Matrix) -> (Matrix, Matrix) Pure;
            /// The distribution function of `"normal"`, `"exp"`, `"chisq"`, `"t"` or `"f"`.
            "cdf" => distribution::cdf(
                "target": Double, "dist": Str, "mean": Double = 0.0, "sd": Double = 1.0, "rate": Double = 1.0,
                "df": MaybeDouble, "df1": MaybeDouble, "df2": MaybeDouble, "lower.tail": Bool = true
            ) -> (Double) Pure, feature "stats";
            /// The inverse of `cdf`.
            "icdf" => distribution::icdf(
                "target": Double, "dist": Str, "mean": Double = 0.0, "sd": Double = 1.0, "rate": Double = 1.0,
                "df": MaybeDouble, "df1": MaybeDouble, "df2": MaybeDouble
            ) -> (Double) Pure, feature "stats";
            /// The normal distribution function.
            "pnorm" => distribution::pnorm("target": Double, "mean": Double = 0.0, "sd": Double = 1.0, "lower.tail": Bool = true)
                -> (Double) Pure, feature "stats";
            /// The exponential distribution function.
            "pexp" => distribution::pexp("target": Double, "rate": Double = 1.0, "lower.tail": Bool = true)
                -> (Double) Pure, feature "stats";
            /// The chi-squared distribution function.
            "pchisq" => distribution::pchisq("target": Double, "df": Double, "lower.tail": Bool = true)
                -> (Double) Pure, feature "stats";
            /// Student's distribution function.
            "pt" => distribution::pt("target": Double, "df": Double, "lower.tail": Bool = true)
                -> (Double) Pure, feature "stats";
            /// The F distribution function.
            "pf" => distribution::pf("target": Double, "df1": Double, "df2": Double, "lower.tail": Bool = true)
                -> (Double) Pure, feature "stats";
            /// The inverse of `pnorm`.
            "qnorm" => distribution::qnorm("target": Double, "mean": Double = 0.0, "sd": Double = 1.0)
                -> (Double) Pure, feature "stats";
            /// The inverse of `pexp`.
            "qexp" => distribution::qexp("target": Double, "rate": Double = 1.0) -> (Double) Pure, feature "stats";
            /// The inverse of `pchisq`.
            "qchisq" => distribution::qchisq("target": Double, "df": Double) -> (Double) Pure, feature "stats";
            /// The inverse of `pt`.
            "qt" => distribution::qt("target": Double, "df": Double) -> (Double) Pure, feature "stats";
            /// The inverse of `pf`.
            "qf" => distribution::qf("target": Double, "df1": Double, "df2": Double) -> (Double) Pure, feature "stats";
        }
    };
}
